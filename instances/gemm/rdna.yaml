# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types, with lines and strides that are multiples of 8.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x256x32, waves: 2x4, blocks_per_unit: 2}
  - {block: 128x128x32, waves: 4x2, blocks_per_unit: 3}
  - {block: 64x64x64, waves: 2x2, blocks_per_unit: 3}
  - {block: 128x128x32, waves: 4x2, blocks_per_unit: 3, reduction: atomic}
---
# More tiles for the layout of a linear layer.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {layout: mk_nk, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {block: 256x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {block: 128x64x32, waves: 4x1, pipeline: double_buffer, stages: 2, blocks_per_unit: 4}
  - {block: 64x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 4}
  - {block: 32x128x64, waves: 1x4, pipeline: prefetch, stages: 1, blocks_per_unit: 4}  # Few rows.
  - {block: 16x64x128, waves: 1x4, pipeline: prefetch, stages: 1, blocks_per_unit: 4}
---
# Stream-K.
op: gemm
kernel: stream_k
needs: {vendor: amd, wave_size: 32, simd_registers: 1536}
fixed: {a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 3}
---
# With RDNA's smaller register file, fewer blocks share a compute unit.
op: gemm
kernel: stream_k
targets: [gfx1102, gfx1103, gfx1150]
fixed: {atom: wmma_16x16x16_gfx11, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
---
# Rows of C with any length and alignment.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {a_vector: 8, b_vector: 8, c_vector: 1, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x32, waves: 4x2, blocks_per_unit: 3}
---
# Any alignment.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x64x32, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 3}
---
# Any sizes and strides.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x2, pipeline: prefetch, stages: 1, blocks_per_unit: 4, epilogue: direct}
---
# Any sizes and strides, by stream-K.
op: gemm
kernel: stream_k
needs: {vendor: amd, wave_size: 32}
fixed: {a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x2, pipeline: prefetch, stages: 1, blocks_per_unit: 4, epilogue: direct}
