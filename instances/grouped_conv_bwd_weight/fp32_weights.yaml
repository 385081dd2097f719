# yaml-language-server: $schema=../../schemas/family.schema.json
# bf16 activations with an fp32 weight gradient.
op: grouped_conv_bwd_weight
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {dtype: bf16, atom: mma_16x8x16, a_pack: 8, b_pack: 8, fp32_weights: true, blocks_per_unit: 2}
sweep: {layout: [NHWGC, NGCHW, GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [nvidia_weight_aligned_and_any]
---
op: grouped_conv_bwd_weight
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: bf16, a_pack: 8, b_pack: 8, fp32_weights: true, blocks_per_unit: 2}
sweep: {layout: [NHWGC, NGCHW, GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [cdna_weight_aligned_and_any]
---
op: grouped_conv_bwd_weight
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: bf16, a_pack: 8, b_pack: 8, fp32_weights: true}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], layout: [NHWGC, NGCHW, GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [rdna_weight_aligned_and_any]
