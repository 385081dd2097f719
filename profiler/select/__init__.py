"""Searching, ranking and storing candidates, and the plan that runs the winner."""
