# yaml-language-server: $schema=../../schemas/family.schema.json
# CK Tile's own kernel, compiled from the user's headers, with the tiles that its generator has for
# CDNA. With the bundled clang some of those for heads of 128 and more spill.
op: fmha_fwd
kernel: ck_tile
needs: {vendor: amd, wave_size: 64}
fixed: {warps: 4, qk_warp_tile: 32x32x16, pv_warp_tile: 32x32x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {head_size: 32, qk_block: 128x64x16, pv_block: 128x32x32}
  - {head_size: 64, qk_block: 16x32x64, pv_block: 16x64x32, warps: 1, qk_warp_tile: 16x16x32, pv_warp_tile: 16x16x32}
  - {head_size: 64, qk_block: 32x32x64, pv_block: 32x64x32, warps: 1}
  - {head_size: 64, qk_block: 128x64x32, pv_block: 128x64x32}
  - {head_size: 64, qk_block: 128x64x32, pv_block: 128x64x32, pad_s_k: false}
  - {head_size: 96, qk_block: 128x128x32, pv_block: 128x128x32}
  - {head_size: 128, qk_block: 16x32x64, pv_block: 16x128x32, warps: 1, qk_warp_tile: 16x16x32, pv_warp_tile: 16x16x32}
  - {head_size: 128, qk_block: 32x32x128, pv_block: 32x128x32, warps: 1}
  - {head_size: 128, qk_block: 128x64x32, pv_block: 128x128x16}
  - {head_size: 128, qk_block: 128x128x32, pv_block: 128x128x32}
  - {head_size: 128, qk_block: 128x128x32, pv_block: 128x128x32, pad_s_k: false}
  - {head_size: 192, qk_block: 128x128x32, pv_block: 128x128x32}
  - {head_size: 192, qk_block: 128x128x32, pv_block: 128x192x32, occupancy: 1}
  - {head_size: 256, qk_block: 128x128x32, pv_block: 128x256x32, pipeline: qr}
