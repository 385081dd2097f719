"""Reads finished runs back from files or the store, and compares them."""
