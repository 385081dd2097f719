"""Grouped GEMM, by one call for each group."""

from ckprof.profiler.torch.peers.gemm import prepare

__all__ = ["prepare"]
