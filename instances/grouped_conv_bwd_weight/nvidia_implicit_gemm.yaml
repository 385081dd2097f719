# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types on mma.sync.
op: grouped_conv_bwd_weight
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x32, waves: 2x4, pipeline: async, stages: 4}
  - {block: 128x128x32, waves: 2x2, pipeline: async, stages: 3, blocks_per_unit: 2}
  - {block: 256x64x32, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 2}
  - {block: 64x192x32, waves: 1x4, pipeline: async, stages: 3, blocks_per_unit: 2}
  - {block: 64x128x32, waves: 2x2, pipeline: async, stages: 4, blocks_per_unit: 3}
  - {block: 64x64x64, waves: 2x2, pipeline: async, stages: 3, blocks_per_unit: 2}
  - {block: 32x128x32, waves: 1x4, pipeline: async, stages: 3, blocks_per_unit: 3}
  - {block: 16x144x32, waves: 1x3, pipeline: async, stages: 3, blocks_per_unit: 3}
  - {block: 128x128x32, waves: 2x2, pipeline: async, stages: 4, blocks_per_unit: 2, pointwise: true}
  - {block: 96x96x32, waves: 2x2, pipeline: async, stages: 4, blocks_per_unit: 3, pointwise: true}
  - {block: 64x128x32, waves: 2x2, pipeline: async, stages: 3, blocks_per_unit: 2, bake: nothing}
  - {block: 32x96x32, waves: 1x3, pipeline: async, stages: 3, blocks_per_unit: 3, merged_groups: 4}
  - {block: 16x144x32, waves: 1x3, pipeline: async, stages: 3, c_vector: 1, blocks_per_unit: 3, merged_groups: 16, epilogue: direct}  # Depthwise.
  - {block: 64x128x32, waves: 2x4, pipeline: async, stages: 3, a_vector: 4, b_vector: 4, c_vector: 4, blocks_per_unit: 2}
  - {block: 64x64x32, waves: 2x2, pipeline: async, stages: 3, a_vector: 2, b_vector: 2, c_vector: 2, blocks_per_unit: 2}
  - {block: 64x64x32, waves: 2x4, pipeline: double_buffer, stages: 2, b_vector: 1, c_vector: 1, blocks_per_unit: 2, epilogue: direct}  # Stems.
  - {block: 64x32x32, waves: 2x2, pipeline: double_buffer, stages: 2, b_vector: 1, c_vector: 1, blocks_per_unit: 4, epilogue: direct}
  - {block: 32x64x16, waves: 1x4, pipeline: double_buffer, stages: 2, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, epilogue: direct}
  - {block: 32x64x16, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
---
# The same views on wgmma, for the layers that the Hopper schedule refuses.
op: grouped_conv_bwd_weight
kernel: implicit_gemm
needs: {atom: wgmma_64xNx16}
fixed: {atom: wgmma_64xNx16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x128x64, waves: 8x1, stages: 3, blocks_per_unit: 2}
  - {block: 64x192x64, waves: 4x1, stages: 3, blocks_per_unit: 2}
---
op: grouped_conv_bwd_weight
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {dtype: tf32, atom: mma_16x8x8_tf32, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
rows:
  - {block: 128x128x16, waves: 2x2}
  - {block: 64x256x16, waves: 1x4}
  - {block: 64x128x32, waves: 2x2}
  - {block: 64x64x32, waves: 2x2}
  - {block: 32x128x16, waves: 1x4, blocks_per_unit: 4}
  - {block: 16x128x16, waves: 1x4, blocks_per_unit: 4}
  - {block: 128x64x16, waves: 2x2, pointwise: true}
  - {block: 64x64x16, waves: 2x2, b_vector: 1, c_vector: 1, epilogue: direct}  # Stems.
  - {block: 32x64x8, waves: 1x4, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, epilogue: direct}
  - {block: 32x64x8, waves: 1x4, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
