# yaml-language-server: $schema=../../schemas/family.schema.json
# True fp32 on plain multiply-adds, for targets whose matrix unit lacks it.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {wave_size: 32}
fixed: {dtype: fp32, atom: fma_8x4x4, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4}
rows:
  - {block: 128x128x16, waves: 2x4, pipeline: double_buffer, stages: 2}
  - {block: 64x64x16, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {block: 128x32x16, waves: 4x1, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {block: 256x16x16, waves: 8x1, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {block: 128x8x8, waves: 4x1, pipeline: double_buffer, stages: 2, blocks_per_unit: 4}
  - {block: 128x8x8, waves: 4x1, pipeline: double_buffer, stages: 2, b_vector: 1, blocks_per_unit: 4, merged_groups: 8}  # Depthwise.
  - {block: 128x64x8, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 1, b_vector: 1, blocks_per_unit: 2}  # Stems.
  - {block: 64x32x8, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing}
  - {block: 64x32x8, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
---
# This tile just fits 128 registers on sm_90a, and spills on other NVIDIA targets.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32}
targets: [sm_90a]
fixed: {dtype: fp32, atom: fma_8x4x4, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
sweep: {layout: [NHWGC, NGCHW, GNHWC, NGCHW/GKYXC, GNCHW]}
rows:
  - {block: 128x64x16, waves: 4x2}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32}
targets: [sm_90a]
fixed: {dtype: fp32, atom: fma_8x4x4, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
rows:
  - {block: 128x64x16, waves: 4x2, pointwise: true}
---
# The other NVIDIA targets take that tile without the cap on registers.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: nvidia, not_on: [sm_90a]}
fixed: {dtype: fp32, atom: fma_8x4x4, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2}
sweep: {layout: [NHWGC, NGCHW, GNHWC, NGCHW/GKYXC, GNCHW]}
rows:
  - {block: 128x64x16, waves: 4x2}
