"""Convolution on Hopper's TMA and wgmma."""
