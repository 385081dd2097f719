"""The implementation of `ckprof.torch`. Importing any of these modules imports PyTorch."""
