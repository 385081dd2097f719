# yaml-language-server: $schema=../../schemas/family.schema.json
# Operands that do not run along K are transposed in registers.
op: grouped_gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {dtype: int8, layout: mk_nk, atom: mma_16x8x32_i8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
rows:
  - {block: 128x128x64, waves: 2x4, pipeline: double_buffer, stages: 2, blocks_per_unit: 1}
---
# Any sizes and strides.
op: grouped_gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {dtype: int8, atom: mma_16x8x32_i8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 16, b_pack: 16, offset_bits: 64}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x2, pipeline: prefetch, stages: 1, blocks_per_unit: 1, epilogue: direct}
---
# fp8 and bf8.
op: grouped_gemm
kernel: tiled
needs: {atom: mma_16x8x32_f8}
fixed: {layout: mk_nk, atom: mma_16x8x32_f8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
sweep: {dtype: [fp8, bf8]}
rows:
  - {block: 128x64x64, waves: 4x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 1}
---
# Any sizes and strides.
op: grouped_gemm
kernel: tiled
needs: {atom: mma_16x8x32_f8}
fixed: {atom: mma_16x8x32_f8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 16, b_pack: 16, offset_bits: 64}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x2, pipeline: prefetch, stages: 1, blocks_per_unit: 1, epilogue: direct}
