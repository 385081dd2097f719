# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types with aligned channels, on gfx90a and gfx942.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16}
fixed: {scheduler: interleaved, atom: mfma_16x16x16, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16], layout: [NHWGC, NGCHW]}
rows: [interleaved_cdna, interleaved_304_units]
---
# gfx950 has wider instructions, and room for two stages.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {atom: mfma_32x32x16}
fixed: {scheduler: interleaved, atom: mfma_16x16x32, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16], layout: [NHWGC, NGCHW]}
rows: [interleaved_cdna]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32}
fixed: {scheduler: interleaved, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [NHWGC, NGCHW]}
rows: [interleaved_rdna]
