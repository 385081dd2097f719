"""Compilers and devices: everything that turns a launch into a running kernel."""
