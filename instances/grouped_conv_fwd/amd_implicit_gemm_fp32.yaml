# yaml-language-server: $schema=../../schemas/family.schema.json
# True fp32 on the matrix cores of CDNA.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: fp32, atom: mfma_32x32x2, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, blocks_per_unit: 2}
rows:
  - {block: 128x128x16, waves: 2x2, pipeline: double_buffer, stages: 2, epilogue: direct}
  - {block: 256x64x16, waves: 4x1, pipeline: prefetch, stages: 1, scheduler: interwave, epilogue: direct}
  - {block: 128x64x32, waves: 2x2, pipeline: prefetch, stages: 1}
  - {block: 64x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, epilogue: direct}
  - {block: 64x128x16, waves: 1x4, pipeline: double_buffer, stages: 2, epilogue: direct}
  - {block: 128x32x16, waves: 4x1, pipeline: double_buffer, stages: 2}
  - {atom: mfma_16x16x4, block: 128x16x32, waves: 4x1, pipeline: prefetch, stages: 1, epilogue: direct}
  - {block: 128x64x16, waves: 2x2, pipeline: double_buffer, stages: 2, pointwise: true}
  - {block: 128x64x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, epilogue: direct}  # Stems.
  - {block: 128x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {block: 128x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
# tf32 by xf32, which only gfx942 has.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {atom: mfma_32x32x4_xf32}
fixed: {dtype: tf32, atom: mfma_32x32x4_xf32, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, blocks_per_unit: 2}
rows:
  - {block: 128x128x16, waves: 2x2, pipeline: double_buffer, stages: 2, epilogue: direct}
  - {block: 256x64x16, waves: 4x1, pipeline: prefetch, stages: 1, scheduler: interwave, epilogue: direct}
  - {block: 128x64x32, waves: 2x2, pipeline: prefetch, stages: 1}
  - {block: 64x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, epilogue: direct}
  - {block: 64x128x16, waves: 1x4, pipeline: double_buffer, stages: 2, epilogue: direct}
  - {block: 128x32x16, waves: 4x1, pipeline: double_buffer, stages: 2}
  - {atom: mfma_16x16x8_xf32, block: 128x16x32, waves: 4x1, pipeline: prefetch, stages: 1, epilogue: direct}
  - {block: 128x64x16, waves: 2x2, pipeline: double_buffer, stages: 2, pointwise: true}
  - {block: 128x64x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, epilogue: direct}  # Stems.
  - {block: 128x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {block: 128x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
# tf32 by three bf16 products.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {atom: mfma_32x32x16_bf16x3}
fixed: {dtype: tf32, atom: mfma_32x32x16_bf16x3, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, blocks_per_unit: 2}
rows:
  - {block: 128x128x16, waves: 2x2, pipeline: double_buffer, stages: 2, epilogue: direct}
  - {block: 256x64x16, waves: 4x1, pipeline: prefetch, stages: 1, scheduler: interwave, epilogue: direct}
  - {block: 128x64x32, waves: 2x2, pipeline: prefetch, stages: 1}
  - {block: 64x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, epilogue: direct}
  - {block: 64x128x16, waves: 1x4, pipeline: double_buffer, stages: 2, epilogue: direct}
  - {block: 128x32x16, waves: 4x1, pipeline: double_buffer, stages: 2}
  - {atom: mfma_16x16x32_bf16x3, block: 128x16x32, waves: 4x1, pipeline: prefetch, stages: 1, epilogue: direct}
  - {block: 128x64x16, waves: 2x2, pipeline: double_buffer, stages: 2, pointwise: true}
  - {block: 128x64x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, epilogue: direct}  # Stems.
  - {block: 128x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
  - {block: 128x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
