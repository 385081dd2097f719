"""Compiles, checks, times and selects the instances of the registry."""
