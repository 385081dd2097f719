# yaml-language-server: $schema=../../schemas/family.schema.json
# The tiles that CK Tile's three convolutions share. The CK of November 2025 rejects a narrower vector
# than a thread's share of the tile for an operand that it transposes: w in backward data, and both
# operands in backward weight. So each direction has its own rows for few channels.
row_lists:
  ck_tile_convolution:
    # From CK Tile's examples of convolution.
    - {block: 128x128x64, warps: 2x2, warp_tile: 16x16x32, blocks_per_cu: 2}
    - {block: 16x64x64, warps: 1x4, warp_tile: 16x16x32, vector_a: 4}
    - {block: 128x32x64, warps: 4x1, pipeline: mem, scheduler: interwave}
    # From the lists of CK's Xdl convolutions, on which its .conf files draw.
    - {block: 256x128x32, warps: 2x2}
    - {block: 128x256x32, warps: 2x2}
    - {block: 128x128x32, warps: 2x2}
    - {block: 128x64x32, warps: 2x2}
    - {block: 64x128x32, warps: 2x2}
    - {block: 128x32x32, warps: 2x1}
    - {block: 32x128x32, warps: 1x2}
