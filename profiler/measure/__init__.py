"""Checking and timing one candidate in a worker process."""
