"""Finished runs, read back from files or the store, and how two of them differ."""
