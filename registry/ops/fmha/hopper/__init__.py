"""Attention on Hopper's TMA and wgmma."""
