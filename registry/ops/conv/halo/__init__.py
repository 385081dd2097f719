"""The direct and depthwise kernels, which load each tile of the image once with its halo."""
