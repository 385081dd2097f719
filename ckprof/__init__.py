"""A declarative GPU kernel registry and profiler."""
