# yaml-language-server: $schema=../../schemas/family.schema.json
# The tiles that CK Tile's three convolutions share.
row_lists:
  ck_tile_convolution:
    # From CK Tile's examples of convolution.
    - {block: 128x128x64, warps: 2x2, warp_tile: 16x16x32, blocks_per_cu: 2}
    - {block: 16x64x64, warps: 1x4, warp_tile: 16x16x32, vector_a: 4}
    - {block: 128x32x64, warps: 4x1, pipeline: mem, scheduler: interwave, vector_a: 4}
    # From the lists of CK's Xdl convolutions, on which its .conf files draw.
    - {block: 256x128x32, warps: 2x2}
    - {block: 128x256x32, warps: 2x2}
    - {block: 128x128x32, warps: 2x2}
    - {block: 128x64x32, warps: 2x2}
    - {block: 64x128x32, warps: 2x2}
    - {block: 128x32x32, warps: 2x1}
    - {block: 32x128x32, warps: 1x2}
    - {block: 64x16x32, warps: 1x1, warp_tile: 16x16x32, vector_a: 4, vector_b: 4, vector_c: 4}
    - {block: 64x64x32, warps: 2x2, warp_tile: 16x16x32, vector_a: 1, vector_b: 1, vector_c: 1}  # Any K and C.
