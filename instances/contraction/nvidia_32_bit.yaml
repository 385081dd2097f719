# yaml-language-server: $schema=../../schemas/family.schema.json
# fp32, with contiguous modes that make whole vectors.
op: contraction
kernel: tiled
needs: {vendor: nvidia}
fixed: {dtype: fp32, atom: fma_8x4x4, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2}
sweep: {layout: [kk, kn, mk, mn]}
rows:
  - {block: 128x128x16, waves: 2x4, blocks_per_unit: 1}
---
# More tiles.
op: contraction
kernel: tiled
needs: {vendor: nvidia}
fixed: {dtype: fp32, layout: kk, atom: fma_8x4x4, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2}
rows:
  - {block: 128x64x16, waves: 2x2, blocks_per_unit: 2}
  - {block: 64x128x16, waves: 2x2, blocks_per_unit: 2}
  - {block: 64x64x16, waves: 2x2, blocks_per_unit: 2}
  - {block: 128x32x16, waves: 4x1, blocks_per_unit: 2}
  - {block: 32x128x16, waves: 1x4, blocks_per_unit: 2}
  - {block: 32x64x16, waves: 2x2, blocks_per_unit: 2}
  - {block: 32x32x16, waves: 2x2, blocks_per_unit: 2}
  - {block: 128x128x16, waves: 2x4, blocks_per_unit: 1, permutes: true}
---
# B is gathered, for when it runs along another mode than A or E.
op: contraction
kernel: tiled
needs: {vendor: nvidia}
fixed: {dtype: fp32, atom: fma_8x4x4, a_vector: 4, b_vector: 1, c_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2}
rows:
  - {layout: kk, block: 128x64x8, waves: 2x4, blocks_per_unit: 2}
  - {layout: kn, block: 128x64x8, waves: 2x4, blocks_per_unit: 2}
  - {layout: mk, block: 128x64x8, waves: 2x4, blocks_per_unit: 2}
---
# The same. This tile just fits 128 registers on sm_90a, and spills on older targets.
op: contraction
kernel: tiled
targets: [sm_90a]
fixed: {dtype: fp32, atom: fma_8x4x4, a_vector: 4, b_vector: 1, c_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2}
rows:
  - {layout: mn, block: 128x96x8, waves: 2x4, blocks_per_unit: 2}
---
# Complex fp32, and fp64 computed in fp32.
op: contraction
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: fma_8x4x4, a_vector: 2, b_vector: 2, c_vector: 2, pipeline: double_buffer, stages: 2, block: 64x64x16, waves: 2x4, blocks_per_unit: 1}
sweep: {layout: [kk, kn, mk, mn]}
rows: [contraction_complex_and_fp64_in_fp32]
---
# Any modes and strides.
op: contraction
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: fma_8x4x4, a_vector: 1, b_vector: 1, c_vector: 1, pipeline: prefetch, stages: 1, epilogue: direct, offset_bits: 64, block: 64x32x8, waves: 2x2, blocks_per_unit: 2}
sweep: {layout: [kk, kn, mk, mn]}
rows: [contraction_any_strides_32_bit]
