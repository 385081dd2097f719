# yaml-language-server: $schema=../../schemas/family.schema.json
# 1x1 layers in NCHW. An image of 14x14 takes vectors of 4 pixels, and one of 7x7 single pixels.
op: grouped_conv_bwd_weight
kernel: pointwise
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x128x32, waves: 2x2, a_vector: 4, b_vector: 4, pipeline: async, stages: 4, blocks_per_unit: 2}
  - {block: 128x256x32, waves: 2x4, a_vector: 4, b_vector: 4, pipeline: async, stages: 4, blocks_per_unit: 1}
  - {block: 64x128x64, waves: 2x2, a_vector: 4, b_vector: 4, pipeline: async, stages: 3, blocks_per_unit: 2}
  - {block: 128x64x64, waves: 2x2, a_vector: 4, b_vector: 4, pipeline: async, stages: 3, blocks_per_unit: 2}
  - {block: 64x64x64, waves: 2x2, a_vector: 8, b_vector: 8, pipeline: async, stages: 4, blocks_per_unit: 2}
  - {block: 128x128x32, waves: 4x2, a_vector: 1, b_vector: 1, pipeline: double_buffer, stages: 2}
---
op: grouped_conv_bwd_weight
kernel: pointwise
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x8_tf32, c_vector: 4, a_pack: 4, b_pack: 4}
sweep: {dtype: [tf32]}
rows:
  - {block: 128x128x16, waves: 2x2, a_vector: 4, b_vector: 4, pipeline: async, stages: 4, blocks_per_unit: 2}
  - {block: 64x64x32, waves: 2x2, a_vector: 4, b_vector: 4, pipeline: async, stages: 4, blocks_per_unit: 2}
  - {block: 128x128x16, waves: 2x4, a_vector: 1, b_vector: 1, pipeline: async, stages: 4, blocks_per_unit: 1}
---
op: grouped_conv_bwd_weight
kernel: pointwise
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_32x32x8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x128x32, waves: 2x2, a_vector: 8, b_vector: 8}
  - {block: 128x128x32, waves: 2x2, a_vector: 4, b_vector: 4}
  - {block: 64x64x64, waves: 2x2, a_vector: 4, b_vector: 4}
  - {block: 64x64x32, waves: 2x2, a_vector: 1, b_vector: 1}
---
op: grouped_conv_bwd_weight
kernel: pointwise
needs: {vendor: amd, wave_size: 32}
fixed: {c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {block: 128x128x32, waves: 4x2, a_vector: 4, b_vector: 4}
  - {block: 64x64x64, waves: 2x2, a_vector: 4, b_vector: 4}
  - {block: 64x64x32, waves: 4x2, a_vector: 1, b_vector: 1}
---
op: grouped_conv_bwd_weight
kernel: pointwise
needs: {atom: mfma_32x32x2}
fixed: {atom: mfma_32x32x2, c_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
sweep: {dtype: [fp32]}
rows:
  - {block: 128x128x16, waves: 2x2, a_vector: 4, b_vector: 4, epilogue: direct}
  - {block: 64x64x32, waves: 2x2, a_vector: 4, b_vector: 4}
  - {block: 64x64x16, waves: 2x2, a_vector: 1, b_vector: 1}
---
op: grouped_conv_bwd_weight
kernel: pointwise
needs: {atom: mfma_32x32x4_xf32}
fixed: {atom: mfma_32x32x4_xf32, c_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
sweep: {dtype: [tf32]}
rows:
  - {block: 128x128x16, waves: 2x2, a_vector: 4, b_vector: 4, epilogue: direct}
  - {block: 64x64x32, waves: 2x2, a_vector: 4, b_vector: 4}
  - {block: 64x64x16, waves: 2x2, a_vector: 1, b_vector: 1}
---
# TMA needs images of a multiple of 16 bytes.
op: grouped_conv_bwd_weight
kernel: hopper_pointwise
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x128x64, waves: 8x1, stages: 6}
  - {block: 256x64x64, waves: 8x1, stages: 5}
  - {block: 64x256x64, waves: 4x1, stages: 5}
  - {block: 64x144x64, waves: 4x1, stages: 8}
  - {block: 64x64x64, waves: 4x1, stages: 12}
  - {block: 192x32x64, waves: 12x1, stages: 7}
---
op: grouped_conv_bwd_weight
kernel: hopper_pointwise
needs: {atom: wgmma_64xNx8_tf32}
fixed: {dtype: tf32, atom: wgmma_64xNx8_tf32}
rows:
  - {block: 128x256x32, waves: 8x1, stages: 4}
  - {block: 128x128x32, waves: 8x1, stages: 6}
  - {block: 256x64x32, waves: 8x1, stages: 5}
  - {block: 64x256x32, waves: 4x1, stages: 5}
  - {block: 64x144x32, waves: 4x1, stages: 8}
  - {block: 64x64x32, waves: 4x1, stages: 12}
  - {block: 192x32x32, waves: 12x1, stages: 7}
