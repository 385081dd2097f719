# yaml-language-server: $schema=../../schemas/family.schema.json
# True fp32 on the matrix cores of CDNA. The last two rows of each family take any problem.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: fp32, a_pack: 4, b_pack: 4, blocks_per_unit: 2}
rows:
  - {atom: mfma_32x32x2, block: 256x128x16, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4, epilogue: direct}
  - {atom: mfma_32x32x2, block: 128x128x16, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4, epilogue: direct}
  - {atom: mfma_32x32x2, block: 128x64x32, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4, scheduler: interwave}
  - {atom: mfma_16x16x4, block: 64x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4, epilogue: direct}
  - {atom: mfma_32x32x2, block: 128x32x16, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {atom: mfma_16x16x4, block: 128x16x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4, epilogue: direct}
  - {atom: mfma_32x32x2, block: 128x64x16, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4, pointwise: true}
  - {atom: mfma_16x16x4, block: 128x16x32, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 1, c_vector: 1, epilogue: direct}
  - {atom: mfma_16x16x4, block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {atom: mfma_16x16x4, block: 64x16x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
# tf32 by xf32, which only gfx942 has.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {atom: mfma_32x32x4_xf32}
fixed: {dtype: tf32, a_pack: 4, b_pack: 4, blocks_per_unit: 2}
rows:
  - {atom: mfma_32x32x4_xf32, block: 256x128x16, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4, epilogue: direct}
  - {atom: mfma_32x32x4_xf32, block: 128x128x16, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4, epilogue: direct}
  - {atom: mfma_32x32x4_xf32, block: 128x64x32, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4, scheduler: interwave}
  - {atom: mfma_16x16x8_xf32, block: 64x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4, epilogue: direct}
  - {atom: mfma_32x32x4_xf32, block: 128x32x16, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {atom: mfma_16x16x8_xf32, block: 128x16x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4, epilogue: direct}
  - {atom: mfma_32x32x4_xf32, block: 128x64x16, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4, pointwise: true}
  - {atom: mfma_16x16x8_xf32, block: 128x16x32, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 1, c_vector: 1, epilogue: direct}
  - {atom: mfma_16x16x8_xf32, block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {atom: mfma_16x16x8_xf32, block: 64x16x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
# tf32 by three bf16 products. Waves are wide, since splitting a fragment costs more than using it.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {atom: mfma_32x32x16_bf16x3}
fixed: {dtype: tf32, a_pack: 4, b_pack: 4, blocks_per_unit: 2}
rows:
  - {atom: mfma_32x32x16_bf16x3, block: 256x128x16, waves: 4x1, pipeline: async, stages: 3, a_vector: 4, b_vector: 4, c_vector: 4}
  - {atom: mfma_32x32x16_bf16x3, block: 128x128x32, waves: 2x2, pipeline: async, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {atom: mfma_32x32x16_bf16x3, block: 256x64x32, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4, scheduler: interwave}
  - {atom: mfma_32x32x16_bf16x3, block: 64x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4, epilogue: direct}
  - {atom: mfma_32x32x16_bf16x3, block: 128x32x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {atom: mfma_16x16x32_bf16x3, block: 128x16x32, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4, epilogue: direct}
  - {atom: mfma_32x32x16_bf16x3, block: 128x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4, pointwise: true}
  - {atom: mfma_16x16x32_bf16x3, block: 64x16x32, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 1, c_vector: 1, epilogue: direct}
  - {atom: mfma_32x32x16_bf16x3, block: 64x64x16, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {atom: mfma_32x32x16_bf16x3, block: 64x64x16, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
# RDNA has no fp32 matrix instruction, so these use plain multiply-adds.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: fp32, atom: fma_8x4x4, a_pack: 4, b_pack: 4, blocks_per_unit: 3}
rows:
  - {block: 128x64x16, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 64x64x32, waves: 2x4, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 128x32x16, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 256x16x16, waves: 8x1, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4, scheduler: interwave}
  - {block: 256x8x8, waves: 8x1, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 128x64x16, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4, pointwise: true}
  - {block: 256x4x16, waves: 8x1, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 1, c_vector: 1, epilogue: direct}
  - {block: 64x32x8, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {block: 64x16x8, waves: 8x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
# This tile needs RDNA's larger register file.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32, simd_registers: 1536}
fixed: {dtype: fp32, atom: fma_8x4x4, a_pack: 4, b_pack: 4, blocks_per_unit: 3}
rows:
  - {block: 128x128x16, waves: 2x4, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4}
