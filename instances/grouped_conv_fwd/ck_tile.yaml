# yaml-language-server: $schema=../../schemas/family.schema.json
# CK Tile's own kernel, compiled from the user's headers.
op: grouped_conv_fwd
kernel: ck_tile
needs: {vendor: amd, wave_size: 64}
fixed: {warp_tile: 32x32x16, vector_a: 8, vector_b: 8, vector_c: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - ck_tile_convolution
  - {block: 64x16x32, warps: 1x1, warp_tile: 16x16x32, vector_a: 4, vector_b: 4, vector_c: 4}
  - {block: 64x64x32, warps: 2x2, warp_tile: 16x16x32, vector_a: 1, vector_b: 1, vector_c: 1}  # Any K and C.
