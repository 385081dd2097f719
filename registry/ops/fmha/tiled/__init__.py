"""The portable kernels, which take every attention problem on every target."""
