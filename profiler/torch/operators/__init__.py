"""What stands behind `ckprof.torch`. Importing any of its modules imports PyTorch."""
