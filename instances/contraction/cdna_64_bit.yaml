# yaml-language-server: $schema=../../schemas/family.schema.json
# fp64, with contiguous modes that make whole vectors.
op: contraction
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: fp64, atom: mfma_16x16x4_f64, a_vector: 2, b_vector: 2, c_vector: 2, a_pack: 2, b_pack: 2, pipeline: double_buffer, stages: 2, epilogue: direct}
sweep: {layout: [kk, kn, mk, mn]}
rows:
  - {block: 128x64x16, waves: 2x2, blocks_per_unit: 1}
---
# More tiles.
op: contraction
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: fp64, layout: kk, atom: mfma_16x16x4_f64, a_vector: 2, b_vector: 2, c_vector: 2, a_pack: 2, b_pack: 2, pipeline: double_buffer, stages: 2, epilogue: direct}
rows:
  - {block: 128x128x16, waves: 2x4, blocks_per_unit: 1}
  - {block: 64x128x16, waves: 2x2, blocks_per_unit: 1}
  - {block: 64x64x16, waves: 2x2, blocks_per_unit: 1}
  - {block: 128x32x16, waves: 4x1, blocks_per_unit: 1}
  - {block: 32x128x16, waves: 1x4, blocks_per_unit: 1}
  - {block: 32x64x16, waves: 2x2, blocks_per_unit: 1}
  - {block: 32x32x16, waves: 2x2, blocks_per_unit: 1}
  - {block: 128x64x16, waves: 2x2, blocks_per_unit: 1, permutes: true}
---
# Complex fp64.
op: contraction
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: cfp64, atom: mfma_16x16x4_f64, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 1, b_pack: 1, pipeline: double_buffer, stages: 2, epilogue: direct}
sweep: {layout: [kk, kn, mk, mn]}
rows:
  - {block: 64x64x8, waves: 2x2, blocks_per_unit: 1}
---
# Any modes and strides.
op: contraction
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x4_f64, a_vector: 1, b_vector: 1, c_vector: 1, pipeline: prefetch, stages: 1, epilogue: direct, offset_bits: 64, block: 64x32x8, waves: 4x1, blocks_per_unit: 2}
sweep: {layout: [kk, kn, mk, mn]}
rows: [contraction_any_strides_64_bit]
