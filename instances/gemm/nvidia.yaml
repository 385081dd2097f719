# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types, with lines and strides that are multiples of 8.
op: gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x256x32, waves: 2x4, stages: 4, blocks_per_unit: 1}
  - {block: 128x128x32, waves: 2x2, stages: 3, blocks_per_unit: 2}
  - {block: 64x64x64, waves: 2x2, stages: 3, blocks_per_unit: 2}
  - {block: 128x128x32, waves: 2x2, stages: 3, blocks_per_unit: 2, reduction: atomic}
---
# More tiles for the layout of a linear layer.
op: gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {layout: mk_nk, atom: mma_16x8x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x128x32, waves: 4x2, stages: 4, blocks_per_unit: 1}
  - {block: 128x64x32, waves: 2x2, stages: 4, blocks_per_unit: 2}
  - {block: 64x128x32, waves: 2x2, stages: 4, blocks_per_unit: 2}
  - {block: 32x128x64, waves: 1x4, stages: 4, blocks_per_unit: 1}  # Few rows.
  - {block: 16x64x128, waves: 1x4, stages: 3, blocks_per_unit: 1}
---
# Stream-K.
op: gemm
kernel: stream_k
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x32, waves: 2x2, pipeline: async, stages: 3, blocks_per_unit: 2}
---
# Rows of C with any length and alignment.
op: gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 8, b_vector: 8, c_vector: 1, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x32, waves: 2x2, stages: 3, blocks_per_unit: 2}
---
# Any alignment.
op: gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x64x32, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 1}
---
# Any sizes and strides.
op: gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# Any sizes and strides, by stream-K.
op: gemm
kernel: stream_k
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
