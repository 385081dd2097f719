# yaml-language-server: $schema=../../schemas/family.schema.json
# RDNA has no fp32 matrix instruction, so these use plain multiply-adds.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: fp32, atom: fma_8x4x4, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x16, waves: 2x4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
---
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: fp32, layout: mk_nk, atom: fma_8x4x4, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2, blocks_per_unit: 3}
rows:
  - {block: 64x64x32, waves: 2x4}
  - {block: 128x64x16, waves: 4x2}
  - {block: 64x128x16, waves: 2x4}
  - {block: 128x32x16, waves: 4x2}
  - {block: 32x128x16, waves: 2x4}
  - {block: 32x32x32, waves: 2x2}
  - {block: 16x64x32, waves: 1x4}
---
op: gemm
kernel: stream_k
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: fp32, layout: mk_nk, atom: fma_8x4x4, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4}
rows:
  - {block: 128x128x16, waves: 2x4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
---
# Any sizes and strides.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: fp32, atom: fma_8x4x4, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 4, b_pack: 4, offset_bits: 64}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x8, waves: 4x2, pipeline: prefetch, stages: 1, blocks_per_unit: 3, epilogue: direct}
---
# Any sizes and strides, by stream-K.
op: gemm
kernel: stream_k
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: fp32, atom: fma_8x4x4, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 4, b_pack: 4, offset_bits: 64}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x8, waves: 4x2, pipeline: prefetch, stages: 1, blocks_per_unit: 3, epilogue: direct}
