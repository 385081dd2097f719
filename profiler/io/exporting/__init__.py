"""Exports chosen kernels as files that a C or C++ program runs without Python."""
