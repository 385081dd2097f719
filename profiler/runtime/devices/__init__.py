"""Where binaries run."""
