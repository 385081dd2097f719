# yaml-language-server: $schema=../../schemas/family.schema.json
# bf16 activations with an fp32 weight gradient.
op: grouped_conv_bwd_weight
kernel: implicit_gemm
targets: [sm_80]
fixed: {dtype: bf16, atom: mma_16x8x16, a_pack: 8, b_pack: 8, fp32_weights: true, blocks_per_unit: 2}
sweep: {layout: [NHWGC, NGCHW, GNHWC, NGCHW/GKYXC, GNCHW]}
rows:
  - {block: 128x128x32, waves: 2x2, pipeline: async, stages: 3, a_vector: 8, b_vector: 8, c_vector: 8}
  - {block: 32x64x16, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_bwd_weight
kernel: implicit_gemm
targets: [gfx90a, gfx942, gfx950]
fixed: {dtype: bf16, a_pack: 8, b_pack: 8, fp32_weights: true, blocks_per_unit: 2}
sweep: {layout: [NHWGC, NGCHW, GNHWC, NGCHW/GKYXC, GNCHW]}
rows:
  - {atom: mfma_32x32x8, block: 64x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8}
  - {atom: mfma_16x16x16, block: 32x64x32, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_bwd_weight
kernel: implicit_gemm
targets: [gfx1100, gfx1151]
fixed: {dtype: bf16, atom: wmma_16x16x16_gfx11, a_pack: 8, b_pack: 8, fp32_weights: true}
sweep: {layout: [NHWGC, NGCHW, GNHWC, NGCHW/GKYXC, GNCHW]}
rows:
  - {block: 64x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 3}
  - {block: 32x64x16, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_bwd_weight
kernel: implicit_gemm
targets: [gfx1201]
fixed: {dtype: bf16, atom: wmma_16x16x16_gfx12, a_pack: 8, b_pack: 8, fp32_weights: true}
sweep: {layout: [NHWGC, NGCHW, GNHWC, NGCHW/GKYXC, GNCHW]}
rows:
  - {block: 64x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 3}
  - {block: 32x64x16, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
