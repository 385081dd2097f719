# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types on CDNA.
op: grouped_conv_bwd_weight
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {atom: mfma_32x32x8, block: 256x256x32, waves: 2x4, pipeline: double_buffer, stages: 2}
  - {atom: mfma_32x32x8, block: 128x256x32, waves: 2x2, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
  - {block: 128x128x64, waves: 2x2, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
  - {atom: mfma_32x32x8, block: 128x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {atom: mfma_32x32x8, block: 64x256x32, waves: 1x4, pipeline: prefetch, stages: 1, blocks_per_unit: 2, scheduler: interwave}
  - {atom: mfma_32x32x8, block: 64x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {block: 64x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {atom: mfma_32x32x8, block: 32x128x32, waves: 1x4, pipeline: prefetch, stages: 1, blocks_per_unit: 4, scheduler: interwave}
  - {block: 16x128x32, waves: 1x4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {atom: mfma_32x32x8, block: 128x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, pointwise: true}
  - {atom: mfma_32x32x8, block: 64x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, bake: nothing}
  - {block: 32x96x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, merged_groups: 4}
  - {block: 16x144x32, waves: 1x3, pipeline: double_buffer, stages: 2, c_vector: 1, blocks_per_unit: 2, merged_groups: 16, epilogue: direct}  # Depthwise.
  - {block: 64x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 2, b_vector: 2, c_vector: 2, blocks_per_unit: 2}
  - {block: 64x32x64, waves: 2x2, pipeline: prefetch, stages: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, epilogue: direct}  # Stems.
  - {block: 32x64x32, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, epilogue: direct}
  - {block: 32x64x32, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
---
# gfx950's wider instructions.
op: grouped_conv_bwd_weight
kernel: implicit_gemm
needs: {atom: mfma_32x32x16}
fixed: {atom: mfma_32x32x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x256x64, waves: 4x2}
  - {atom: mfma_16x16x32, block: 128x128x64, waves: 2x2, blocks_per_unit: 2}
  - {block: 64x128x64, waves: 2x2, blocks_per_unit: 3}
  - {block: 128x128x64, waves: 2x2, blocks_per_unit: 2, pointwise: true}
---
# 16-bit types on RDNA. Its two generations share their tiles, but not their instruction.
op: grouped_conv_bwd_weight
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32}
fixed: {a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {block: 128x256x32, waves: 2x4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {block: 128x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 3}
  - {block: 64x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 3}
  - {block: 128x64x32, waves: 4x2, pipeline: prefetch, stages: 1, blocks_per_unit: 4, scheduler: interwave}
  - {block: 64x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {block: 32x128x32, waves: 1x4, pipeline: double_buffer, stages: 2, blocks_per_unit: 4}
  - {block: 16x128x32, waves: 1x4, pipeline: prefetch, stages: 1, blocks_per_unit: 4}
  - {block: 128x64x32, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 4, pointwise: true}
  - {block: 32x96x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 4, merged_groups: 4}
  - {block: 16x144x32, waves: 1x3, pipeline: double_buffer, stages: 2, c_vector: 1, blocks_per_unit: 4, merged_groups: 16, epilogue: direct}  # Depthwise.
  - {block: 64x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 2, b_vector: 2, c_vector: 2, blocks_per_unit: 2}
  - {block: 64x32x32, waves: 2x2, pipeline: double_buffer, stages: 2, b_vector: 1, c_vector: 1, blocks_per_unit: 2, epilogue: direct}  # Stems.
  - {block: 32x64x16, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, epilogue: direct}
  - {block: 32x64x16, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
