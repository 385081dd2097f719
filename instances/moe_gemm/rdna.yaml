# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  # Each wave has columns enough for a gate, and registers enough for blocks of scales.
  byte_tiles:
    - {block: 128x128x64, waves: 4x2}
    - {block: 64x128x64, waves: 2x4}
    - {block: 32x128x128, waves: 1x4}
    - {block: 16x128x128, waves: 1x4}
---
# 16-bit types, with N and K that are multiples of 8.
op: moe_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [mk_nk, mk_kn]}
rows:
  - {block: 128x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 3}
  - {block: 32x128x64, waves: 1x4, pipeline: prefetch, stages: 1, blocks_per_unit: 4}
---
# More tiles for the layout of a linear layer.
op: moe_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {layout: mk_nk, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {block: 128x256x32, waves: 2x4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {block: 192x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {block: 128x64x32, waves: 4x1, pipeline: double_buffer, stages: 2, blocks_per_unit: 4}
  - {block: 64x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 4}
  - {block: 64x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 3}
  - {block: 16x64x128, waves: 1x4, pipeline: prefetch, stages: 1, blocks_per_unit: 4}
  - {block: 16x128x64, waves: 1x4, pipeline: prefetch, stages: 1, blocks_per_unit: 4}  # It has room for a gate.
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x16, waves: 4x2, blocks_per_unit: 4}
  - {block: 64x32x16, waves: 4x1, blocks_per_unit: 4}  # It has room for a gate.
---
# fp8, with K a multiple of 16 and N of 8.
op: moe_gemm
kernel: tiled
needs: {atom: wmma_16x16x16_f8_gfx12}
fixed: {dtype: fp8, layout: mk_nk, atom: wmma_16x16x16_f8_gfx12, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: double_buffer, stages: 2}
rows:
  - {block: 128x128x64, waves: 4x2, blocks_per_unit: 2}
  - {block: 32x64x128, waves: 1x4, blocks_per_unit: 2}
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {atom: wmma_16x16x16_f8_gfx12}
fixed: {dtype: fp8, atom: wmma_16x16x16_f8_gfx12, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 16, b_pack: 16, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x32, waves: 4x2, blocks_per_unit: 4}
  - {block: 64x32x32, waves: 4x1, blocks_per_unit: 4}  # It has room for a gate.
---
# More tiles for fp8.
op: moe_gemm
kernel: tiled
needs: {atom: wmma_16x16x16_f8_gfx12}
fixed: {dtype: fp8, atom: wmma_16x16x16_f8_gfx12, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
rows: [byte_tiles]
---
# int8, with K a multiple of 16 and N of 8.
op: moe_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: int8, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
sweep: {atom: [wmma_16x16x16_i8_gfx11, wmma_16x16x16_i8_gfx12]}
rows: [byte_tiles]
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: int8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {atom: [wmma_16x16x16_i8_gfx11, wmma_16x16x16_i8_gfx12], layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x16, waves: 4x1, blocks_per_unit: 4}
---
# Targets without instructions for fp8 unpack it to bf16, which is exact.
op: moe_gemm
kernel: tiled
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: fp8, atom: wmma_16x16x16_gfx11, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
rows:
  - {block: 64x128x64, waves: 2x4}
  - {block: 32x128x64, waves: 1x4}
  - {block: 16x128x64, waves: 1x4}
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: fp8, atom: wmma_16x16x16_gfx11, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x16, waves: 4x1}
