# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types, with lines and strides that are multiples of 8.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 256x128x32, waves: 2x2, pipeline: prefetch, stages: 1, atom: mfma_32x32x8}
  - {block: 128x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, atom: mfma_32x32x8}
  - {block: 64x64x64, waves: 2x2, pipeline: double_buffer, stages: 2}
  - {block: 128x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, atom: mfma_32x32x8, reduction: atomic}
---
# More tiles for the layout of a linear layer.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {layout: mk_nk, atom: mfma_16x16x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x256x32, waves: 2x4, pipeline: double_buffer, stages: 2, blocks_per_unit: 1, atom: mfma_32x32x8}
  - {block: 128x128x64, waves: 2x2, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
  - {block: 128x64x64, waves: 2x2, pipeline: prefetch, stages: 1, blocks_per_unit: 2, scheduler: interwave}
  - {block: 32x128x64, waves: 1x4, pipeline: prefetch, stages: 1, blocks_per_unit: 2}  # Few rows.
  - {block: 16x64x128, waves: 1x4, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
---
# Stream-K.
op: gemm
kernel: stream_k
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, atom: mfma_32x32x8}
---
# Rows of C with any length and alignment.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_32x32x8, a_vector: 8, b_vector: 8, c_vector: 1, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
---
# Any alignment.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 4, b_pack: 4}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
---
# Any sizes and strides.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 4, b_pack: 4, offset_bits: 64}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# Any sizes and strides, by stream-K.
op: gemm
kernel: stream_k
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 4, b_pack: 4, offset_bits: 64}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# gfx950's wider instructions.
op: gemm
kernel: tiled
needs: {atom: mfma_32x32x16}
fixed: {atom: mfma_32x32x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
---
# With direct-to-LDS copies.
op: gemm
kernel: tiled
needs: {atom: mfma_32x32x16}
fixed: {layout: mk_nk, atom: mfma_32x32x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x256x64, waves: 4x2, stages: 2, blocks_per_unit: 1}
  - {block: 128x128x32, waves: 4x1, stages: 4, blocks_per_unit: 2}
