"""Reads the assembly that a compiler wrote for an AMD target."""
