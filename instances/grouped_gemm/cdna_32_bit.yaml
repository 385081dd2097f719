# yaml-language-server: $schema=../../schemas/family.schema.json
# True fp32, on the matrix cores.
op: grouped_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: fp32, layout: mk_nk, atom: mfma_16x16x4, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, blocks_per_unit: 2}
rows:
  - {block: 128x128x16, waves: 2x2, pipeline: double_buffer, stages: 2, atom: mfma_32x32x2, epilogue: direct}
  - {block: 64x64x32, waves: 2x2, pipeline: double_buffer, stages: 2}
  - {block: 256x128x16, waves: 2x2, pipeline: prefetch, stages: 1, atom: mfma_32x32x2, epilogue: direct}
  - {block: 128x64x32, waves: 2x2, pipeline: prefetch, stages: 1}
  - {block: 64x128x32, waves: 2x2, pipeline: prefetch, stages: 1}
  - {block: 128x32x16, waves: 4x1, pipeline: double_buffer, stages: 2}
  - {block: 32x128x16, waves: 1x4, pipeline: double_buffer, stages: 2}
  - {block: 16x64x32, waves: 1x4, pipeline: double_buffer, stages: 2}
---
# Any sizes and strides.
op: grouped_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: fp32, atom: mfma_16x16x4, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 4, b_pack: 4, offset_bits: 64}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# tf32 by xf32.
op: grouped_gemm
kernel: tiled
needs: {atom: mfma_32x32x4_xf32}
fixed: {dtype: tf32, layout: mk_nk, atom: mfma_16x16x8_xf32, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4}
rows:
  - {block: 128x128x16, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, atom: mfma_32x32x4_xf32, epilogue: direct}
---
# Any sizes and strides.
op: grouped_gemm
kernel: tiled
needs: {atom: mfma_16x16x8_xf32}
fixed: {dtype: tf32, atom: mfma_16x16x8_xf32, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 4, b_pack: 4, offset_bits: 64}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# tf32 by three bf16 products.
op: grouped_gemm
kernel: tiled
needs: {atom: mfma_32x32x16_bf16x3}
fixed: {dtype: tf32, layout: mk_nk, atom: mfma_32x32x16_bf16x3, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4}
rows:
  - {block: 128x128x16, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
---
# Any sizes and strides.
op: grouped_gemm
kernel: tiled
needs: {atom: mfma_32x32x16_bf16x3}
fixed: {dtype: tf32, atom: mfma_32x32x16_bf16x3, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 4, b_pack: 4, offset_bits: 64}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x64x16, waves: 2x2, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
