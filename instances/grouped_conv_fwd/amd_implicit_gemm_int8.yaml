# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {atom: mfma_32x32x8_i8}
fixed: {dtype: int8, a_vector: 16, b_vector: 16, c_vector: 16, a_pack: 16, b_pack: 16, blocks_per_unit: 2}
rows:
  - {atom: mfma_32x32x8_i8, block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2}
  - {atom: mfma_32x32x8_i8, block: 256x64x64, waves: 4x1, pipeline: prefetch, stages: 1}
  - {atom: mfma_32x32x8_i8, block: 128x64x64, waves: 2x2, pipeline: double_buffer, stages: 2}
  - {atom: mfma_16x16x16_i8, block: 64x64x128, waves: 2x2, pipeline: double_buffer, stages: 2}
  - {atom: mfma_32x32x8_i8, block: 128x32x64, waves: 4x1, pipeline: double_buffer, stages: 2}
  - {atom: mfma_16x16x16_i8, block: 128x16x64, waves: 4x1, pipeline: prefetch, stages: 1}
  - {atom: mfma_32x32x8_i8, block: 128x64x128, waves: 2x2, pipeline: prefetch, stages: 1, pointwise: true}
  - {atom: mfma_16x16x16_i8, block: 64x64x64, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4}
  - {atom: mfma_16x16x16_i8, block: 64x32x64, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {atom: mfma_16x16x16_i8, block: 64x32x64, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {atom: mfma_32x32x16_i8}
fixed: {dtype: int8, a_vector: 16, b_vector: 16, c_vector: 16, a_pack: 16, b_pack: 16, blocks_per_unit: 2}
rows:
  - {atom: mfma_32x32x16_i8, block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2}
  - {atom: mfma_32x32x16_i8, block: 256x64x64, waves: 4x1, pipeline: prefetch, stages: 1}
  - {atom: mfma_32x32x16_i8, block: 128x64x64, waves: 2x2, pipeline: double_buffer, stages: 2}
  - {atom: mfma_16x16x32_i8, block: 64x64x128, waves: 2x2, pipeline: double_buffer, stages: 2}
  - {atom: mfma_32x32x16_i8, block: 128x32x64, waves: 4x1, pipeline: double_buffer, stages: 2}
  - {atom: mfma_16x16x32_i8, block: 128x16x64, waves: 4x1, pipeline: prefetch, stages: 1}
  - {atom: mfma_32x32x16_i8, block: 128x64x128, waves: 2x2, pipeline: prefetch, stages: 1, pointwise: true}
  - {atom: mfma_16x16x32_i8, block: 64x64x64, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4}
  - {atom: mfma_16x16x32_i8, block: 64x32x64, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {atom: mfma_16x16x32_i8, block: 64x32x64, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: int8, a_vector: 16, b_vector: 16, c_vector: 16, a_pack: 16, b_pack: 16, blocks_per_unit: 2}
sweep: {atom: [wmma_16x16x16_i8_gfx11, wmma_16x16x16_i8_gfx12]}
rows:
  - {block: 128x128x64, waves: 4x2, pipeline: double_buffer, stages: 2}
  - {block: 256x64x64, waves: 8x1, pipeline: prefetch, stages: 1}
  - {block: 128x64x64, waves: 4x2, pipeline: double_buffer, stages: 2}
  - {block: 64x64x128, waves: 2x2, pipeline: double_buffer, stages: 2}
  - {block: 128x32x64, waves: 4x1, pipeline: double_buffer, stages: 2}
  - {block: 128x16x64, waves: 4x1, pipeline: prefetch, stages: 1}
  - {block: 128x64x128, waves: 4x2, pipeline: prefetch, stages: 1, pointwise: true}
  - {block: 64x64x64, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 64x32x32, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {block: 64x32x32, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
