# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types, with contiguous modes that make whole vectors.
op: contraction
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [kk, kn, mk, mn]}
rows:
  - {block: 128x128x32, waves: 4x2, blocks_per_unit: 2}
---
# More tiles for operands that run along K, or are first copied so that they do.
op: contraction
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {layout: kk, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {block: 128x64x32, waves: 4x2, blocks_per_unit: 2}
  - {block: 64x128x32, waves: 2x4, blocks_per_unit: 2}
  - {block: 64x64x32, waves: 2x4, blocks_per_unit: 2}
  - {block: 128x32x32, waves: 4x2, blocks_per_unit: 2}
  - {block: 32x128x32, waves: 2x4, blocks_per_unit: 2}
  - {block: 32x64x32, waves: 2x2, blocks_per_unit: 2}
  - {block: 32x32x32, waves: 2x2, blocks_per_unit: 2}
  - {block: 128x128x32, waves: 4x2, blocks_per_unit: 2, permutes: true}
---
# Any modes and strides.
op: contraction
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {a_pack: 8, b_pack: 8, a_vector: 1, b_vector: 1, c_vector: 1, pipeline: prefetch, stages: 1, epilogue: direct, offset_bits: 64}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [kk, kn, mk, mn]}
rows:
  - {block: 64x32x32, waves: 4x2, blocks_per_unit: 2}
---
# fp32, computed in 16 bits.
op: contraction
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: fp32, a_pack: 8, b_pack: 8}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], compute_type: [fp16, bf16], layout: [kk, kn, mk, mn]}
rows:
  - {block: 128x64x32, waves: 4x2, blocks_per_unit: 1, a_vector: 4, b_vector: 4, c_vector: 4, pipeline: double_buffer, stages: 2}
  - {block: 64x32x32, waves: 4x2, blocks_per_unit: 2, a_vector: 1, b_vector: 1, c_vector: 1, pipeline: prefetch, stages: 1, epilogue: direct, offset_bits: 64}
