# yaml-language-server: $schema=../../schemas/family.schema.json
# int8.
op: grouped_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: int8, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
sweep: {atom: [wmma_16x16x16_i8_gfx11, wmma_16x16x16_i8_gfx12]}
rows:
  - {block: 128x128x64, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
---
# Any sizes and strides.
op: grouped_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: int8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {atom: [wmma_16x16x16_i8_gfx11, wmma_16x16x16_i8_gfx12], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x2, pipeline: prefetch, stages: 1, blocks_per_unit: 4, epilogue: direct}
---
# fp8 and bf8 on gfx12.
op: grouped_gemm
kernel: tiled
needs: {atom: wmma_16x16x16_f8_gfx12}
fixed: {layout: mk_nk, atom: wmma_16x16x16_f8_gfx12, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
sweep: {dtype: [fp8, bf8]}
rows:
  - {block: 128x128x64, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
---
# Any sizes and strides.
op: grouped_gemm
kernel: tiled
needs: {atom: wmma_16x16x16_f8_gfx12}
fixed: {atom: wmma_16x16x16_f8_gfx12, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x2, pipeline: prefetch, stages: 1, blocks_per_unit: 4, epilogue: direct}
