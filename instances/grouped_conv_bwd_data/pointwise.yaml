# yaml-language-server: $schema=../../schemas/family.schema.json
# 1x1 layers in NCHW. An image of 14x14 takes vectors of 4 pixels, and one of 7x7 single pixels.
op: grouped_conv_bwd_data
kernel: pointwise
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows: [nvidia_pointwise_16_bit]
---
op: grouped_conv_bwd_data
kernel: pointwise
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x8_tf32, a_vector: 4, a_pack: 4, b_pack: 4}
sweep: {dtype: [tf32]}
rows: [nvidia_pointwise_tf32]
---
op: grouped_conv_bwd_data
kernel: pointwise
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_32x32x8, a_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16]}
rows: [cdna_pointwise_16_bit]
---
op: grouped_conv_bwd_data
kernel: pointwise
needs: {vendor: amd, wave_size: 32}
fixed: {a_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows: [rdna_pointwise_16_bit]
---
op: grouped_conv_bwd_data
kernel: pointwise
needs: {atom: mfma_32x32x2}
fixed: {atom: mfma_32x32x2, a_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
sweep: {dtype: [fp32]}
rows: [cdna_pointwise_32_bit]
---
op: grouped_conv_bwd_data
kernel: pointwise
needs: {atom: mfma_32x32x4_xf32}
fixed: {atom: mfma_32x32x4_xf32, a_vector: 4, a_pack: 4, b_pack: 4, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
sweep: {dtype: [tf32]}
rows: [cdna_pointwise_32_bit]
---
# TMA needs images of a multiple of 16 bytes.
op: grouped_conv_bwd_data
kernel: hopper_pointwise
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16]}
rows: [hopper_pointwise]
---
op: grouped_conv_bwd_data
kernel: hopper_pointwise
needs: {atom: wgmma_64xNx8_tf32}
fixed: {dtype: tf32, atom: wgmma_64xNx8_tf32}
rows: [hopper_pointwise_tf32]
