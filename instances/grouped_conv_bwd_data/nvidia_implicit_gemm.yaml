# yaml-language-server: $schema=../../schemas/family.schema.json
# Aligned channels, on mma.sync.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, pipeline: async, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x32, waves: 2x4, stages: 4}
  - {block: 128x128x32, waves: 2x2, stages: 4, blocks_per_unit: 2}
  - {block: 256x64x32, waves: 4x1, stages: 3, blocks_per_unit: 2}
  - {block: 128x64x32, waves: 2x2, stages: 4, blocks_per_unit: 3}
  - {block: 64x64x64, waves: 2x2, stages: 3, blocks_per_unit: 2}  # Few rows.
  - {block: 128x32x32, waves: 4x1, stages: 3, blocks_per_unit: 4}
  - {block: 128x16x16, waves: 4x1, stages: 4, blocks_per_unit: 4}
  - {block: 128x32x32, waves: 4x1, stages: 3, blocks_per_unit: 4, merged_groups: 4}
  - {block: 128x128x32, waves: 2x2, stages: 3, blocks_per_unit: 2, pointwise: true}
  - {block: 128x80x16, waves: 4x1, stages: 5, blocks_per_unit: 3, pointwise: true}
  - {block: 128x64x32, waves: 2x2, stages: 3, blocks_per_unit: 3, bake: filter}
  - {block: 128x64x32, waves: 2x2, stages: 3, blocks_per_unit: 2, bake: nothing}
---
# Channels that are not multiples of 8.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_pack: 8, b_pack: 8, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x64x32, waves: 4x2, pipeline: async, stages: 3, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 64x64x32, waves: 2x2, pipeline: async, stages: 3, a_vector: 2, b_vector: 2, c_vector: 2}
  # Stems: wide dy, and three channels of dx.
  - {block: 128x8x64, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 1, c_vector: 1, epilogue: direct}
  - {block: 128x16x16, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 1, c_vector: 8, merged_groups: 16}
  # These two take any problem.
  - {block: 64x32x16, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {block: 64x16x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
# True fp32, on plain multiply-adds.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {dtype: fp32, atom: fma_8x4x4, pipeline: double_buffer, stages: 2, a_pack: 4, b_pack: 4, a_vector: 4, b_vector: 4, c_vector: 4}
rows:
  - {block: 128x128x16, waves: 2x4}
  - {block: 128x64x16, waves: 2x2, blocks_per_unit: 2}
  - {block: 64x64x16, waves: 2x2, blocks_per_unit: 2}
  - {block: 128x32x16, waves: 4x1, blocks_per_unit: 2}
  - {block: 128x8x8, waves: 4x1, blocks_per_unit: 4}
  - {block: 128x64x16, waves: 2x2, blocks_per_unit: 2, pointwise: true}
---
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {dtype: fp32, atom: fma_8x4x4, pipeline: double_buffer, stages: 2, a_pack: 4, b_pack: 4, b_vector: 1, c_vector: 1, blocks_per_unit: 2}
rows:
  - {block: 128x4x16, waves: 4x1, a_vector: 4, epilogue: direct}
  - {block: 64x32x8, waves: 2x2, a_vector: 1, bake: nothing}
  - {block: 64x16x8, waves: 4x1, a_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {dtype: tf32, atom: mma_16x8x8_tf32, pipeline: double_buffer, stages: 2, a_pack: 4, b_pack: 4, blocks_per_unit: 2}
rows:
  - {block: 128x128x16, waves: 2x2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 128x64x32, waves: 2x2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 64x64x32, waves: 2x2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 128x32x16, waves: 4x1, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 128x16x16, waves: 4x1, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 128x8x16, waves: 4x1, a_vector: 4, b_vector: 1, c_vector: 1, epilogue: direct}
  - {block: 64x32x8, waves: 4x1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {block: 64x16x8, waves: 4x1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
