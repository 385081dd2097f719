"""Turns a launch into source, compiles it, and caches the binary."""
