"""Everything that needs PyTorch: its operators on our kernels, and the peers."""
