# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types, with contiguous modes that make whole vectors.
op: contraction
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async, stages: 3}
sweep: {dtype: [fp16, bf16], layout: [kk, kn, mk, mn]}
rows:
  - {block: 128x128x32, waves: 2x2, blocks_per_unit: 2}
  - {block: 128x32x64, waves: 4x1, blocks_per_unit: 1}
  - {block: 80x128x16, waves: 1x4, blocks_per_unit: 3}
  - {block: 64x64x32, waves: 2x2, blocks_per_unit: 4}
---
# More tiles for operands that run along K, or are first copied so that they do.
op: contraction
kernel: tiled
needs: {vendor: nvidia}
fixed: {layout: kk, atom: mma_16x8x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async, stages: 3}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x64x32, waves: 2x2, blocks_per_unit: 2}
  - {block: 64x128x32, waves: 2x2, blocks_per_unit: 2}
  - {block: 32x128x32, waves: 1x4, blocks_per_unit: 3}
  - {block: 128x128x32, waves: 2x2, blocks_per_unit: 2, permutes: true}
---
# Any modes and strides.
op: contraction
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_pack: 8, b_pack: 8, a_vector: 1, b_vector: 1, c_vector: 1, pipeline: prefetch, stages: 1, epilogue: direct, offset_bits: 64}
sweep: {dtype: [fp16, bf16], layout: [kk, kn, mk, mn]}
rows:
  - {block: 64x32x32, waves: 4x1, blocks_per_unit: 2}
---
# fp32, computed in 16 bits.
op: contraction
kernel: tiled
needs: {vendor: nvidia}
fixed: {dtype: fp32, atom: mma_16x8x16, a_pack: 8, b_pack: 8}
sweep: {compute_type: [fp16, bf16], layout: [kk, kn, mk, mn]}
rows: [contraction_fp32_in_16_bits]
