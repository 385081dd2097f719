# yaml-language-server: $schema=../../schemas/family.schema.json
# CK Tile's own kernel, compiled from the user's headers. These tiles are from its examples and from
# tile_engine. As there, most have no padding, so N and K must be whole tiles.
op: gemm
kernel: ck_tile
needs: {vendor: amd, wave_size: 64}
fixed: {layout: mk_nk, warps: 2x2, warp_tile: 32x32x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x256x64}
  - {block: 256x256x32, pipeline: compv4}
  - {block: 64x192x64, warp_tile: 32x32x8, pipeline: compv4, pad_n: true}
  - {block: 128x128x64, warp_tile: 16x16x32, blocks_per_cu: 2}
  - {block: 16x64x128, warps: 1x4, warp_tile: 16x16x32}  # Few rows.
  - {block: 128x32x64, warps: 4x1, warp_tile: 32x32x8, pipeline: mem, scheduler: interwave}  # Few columns.
---
# Tiles from the lists of CK's Xdl GEMMs, with padding.
op: gemm
kernel: ck_tile
needs: {vendor: amd, wave_size: 64}
fixed: {layout: mk_nk, warps: 2x2, warp_tile: 32x32x16, pad_m: true, pad_n: true, pad_k: true}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x128x32}
  - {block: 128x256x32}
  - {block: 128x128x32}
  - {block: 128x64x32}
  - {block: 64x128x32}
  - {block: 64x64x32, warp_tile: 16x16x32}
  - {block: 128x128x32, layout: mk_kn}
  - {block: 128x128x32, layout: km_kn}
  - {block: 128x128x32, layout: km_nk}
