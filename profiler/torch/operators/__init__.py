"""Our kernels as operators of PyTorch. Importing any of these modules imports PyTorch."""
