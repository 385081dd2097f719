# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types on mma.sync.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x32, waves: 2x4, pipeline: async, stages: 4}
  - {block: 128x128x32, waves: 2x2, pipeline: async, stages: 3, blocks_per_unit: 2}
  - {block: 256x64x32, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 2}
  - {block: 128x64x32, waves: 2x2, pipeline: async, stages: 4, blocks_per_unit: 3}
  - {block: 64x64x64, waves: 2x2, pipeline: async, stages: 3, blocks_per_unit: 2}  # Few rows.
  - {block: 128x32x32, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 4}
  - {block: 128x16x32, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 4}
  - {block: 128x128x32, waves: 2x2, pipeline: async, stages: 3, blocks_per_unit: 2, pointwise: true}
  - {block: 128x96x32, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 2, pointwise: true}
  - {block: 128x64x32, waves: 2x2, pipeline: async, stages: 3, blocks_per_unit: 2, bake: nothing}
  - {block: 128x32x32, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 4, merged_groups: 4}
  - {block: 128x16x32, waves: 4x1, pipeline: double_buffer, stages: 2, b_vector: 1, blocks_per_unit: 4, merged_groups: 16}  # Depthwise.
  - {block: 128x64x32, waves: 4x2, pipeline: async, stages: 3, a_vector: 4, b_vector: 4, c_vector: 4, blocks_per_unit: 2}
  - {block: 64x64x32, waves: 2x2, pipeline: async, stages: 3, a_vector: 2, b_vector: 2, c_vector: 2, blocks_per_unit: 2}
  - {block: 128x64x16, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 1, b_vector: 1, blocks_per_unit: 3}  # Stems.
  - {block: 128x32x16, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 1, b_vector: 1, blocks_per_unit: 4}
  - {block: 64x32x16, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing}
  - {block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
---
# The same views on wgmma, for the layers that the Hopper schedule refuses.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {atom: wgmma_64xNx16}
fixed: {atom: wgmma_64xNx16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x128x64, waves: 8x1, stages: 3, blocks_per_unit: 2}
  - {block: 128x64x64, waves: 4x1, stages: 3, blocks_per_unit: 3}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {dtype: tf32, atom: mma_16x8x8_tf32, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, blocks_per_unit: 2}
rows:
  - {block: 128x128x16, waves: 2x2, pipeline: async, stages: 3}
  - {block: 256x64x16, waves: 4x1, pipeline: async, stages: 2}
  - {block: 128x64x32, waves: 2x2, pipeline: async, stages: 2}
  - {block: 64x64x32, waves: 2x2, pipeline: async, stages: 3}
  - {block: 128x32x16, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 3}
  - {block: 128x16x16, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 3}
  - {block: 128x64x16, waves: 2x2, pipeline: async, stages: 4, pointwise: true}
  - {block: 128x64x16, waves: 4x1, pipeline: async, stages: 3, a_vector: 1, b_vector: 1}  # Stems.
  - {block: 64x32x8, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {block: 64x32x8, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {dtype: int8, atom: mma_16x8x32_i8, a_vector: 16, b_vector: 16, c_vector: 16, a_pack: 16, b_pack: 16}
rows:
  - {block: 128x256x64, waves: 2x4, pipeline: async, stages: 3}
  - {block: 128x128x64, waves: 2x2, pipeline: async, stages: 4, blocks_per_unit: 2}
  - {block: 256x64x64, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 2}
  - {block: 128x64x64, waves: 2x2, pipeline: async, stages: 3, blocks_per_unit: 2}
  - {block: 64x64x128, waves: 2x2, pipeline: async, stages: 3, blocks_per_unit: 2}
  - {block: 128x32x64, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 3}
  - {block: 128x16x32, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 4}
  - {block: 128x128x64, waves: 2x2, pipeline: async, stages: 3, blocks_per_unit: 2, pointwise: true}
  - {block: 64x64x32, waves: 2x2, pipeline: async, stages: 3, a_vector: 4, b_vector: 4, c_vector: 4, blocks_per_unit: 2}
  - {block: 64x32x32, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing}
  - {block: 64x32x32, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
