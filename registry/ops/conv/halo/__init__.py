"""The direct and depthwise kernels, which load each tile of the image once with its halo.

`kernels/conv/halo_tiles.hpp` defines source, result, cell, patch, tile, slab and slot. Planning has
three steps. A micro-kernel divides the layer's work among the threads of a block (`Partition`).
`best_tiling` finds the cheapest tile that fits. `HaloLoop` turns the two into launches.
"""
