"""Whole models: their workloads, swapping our kernels in, and the back end of `torch.compile`."""
