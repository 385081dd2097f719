# yaml-language-server: $schema=../../schemas/family.schema.json
# CK Tile's own kernel, compiled from the user's headers. These are the tiles and pipelines that its
# generator builds for gfx942.
op: fmha_fwd
kernel: ck_tile
needs: {vendor: amd, wave_size: 64}
fixed: {warps: 4, qk_warp_tile: 32x32x16, pv_warp_tile: 32x32x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {head_size: 32, qk_block: 128x64x16, pv_block: 128x32x32}
  - {head_size: 64, qk_block: 128x64x32, pv_block: 128x64x32}
  - {head_size: 64, qk_block: 128x64x32, pv_block: 128x64x32, pad_s_k: false}
  - {head_size: 96, qk_block: 128x128x32, pv_block: 128x128x32}
  - {head_size: 128, qk_block: 128x128x32, pv_block: 128x128x32}
  - {head_size: 128, qk_block: 128x128x32, pv_block: 128x128x32, pad_s_k: false}
  - {head_size: 192, qk_block: 128x128x32, pv_block: 128x128x32}
  - {head_size: 192, qk_block: 128x128x32, pv_block: 128x192x32, occupancy: 1}
  - {head_size: 256, qk_block: 128x128x32, pv_block: 128x256x32, pipeline: qr}
---
# Fewer queries in a block, with the tiles that CK lists for its kernel that splits the keys.
op: fmha_fwd
kernel: ck_tile
needs: {vendor: amd, wave_size: 64}
fixed: {pipeline: qr, warps: 4, qk_warp_tile: 16x16x16, pv_warp_tile: 16x16x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {head_size: 32, qk_block: 32x64x16, pv_block: 32x32x32, warps: 2}
  - {head_size: 64, qk_block: 64x64x32, pv_block: 64x64x32}
  - {head_size: 96, qk_block: 64x128x32, pv_block: 64x128x32}
  - {head_size: 128, qk_block: 64x128x32, pv_block: 64x128x32}
  - {head_size: 256, qk_block: 64x128x32, pv_block: 64x256x32}
