# yaml-language-server: $schema=../../schemas/family.schema.json
# For each type and target, one tile for aligned channels and one that takes any problem.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_pack: 8, b_pack: 8, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16], layout: [GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [nvidia_16_bit_other_layouts]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {dtype: tf32, atom: mma_16x8x8_tf32, a_pack: 4, b_pack: 4, stages: 2, blocks_per_unit: 2}
sweep: {layout: [GNHWC, NGCHW/GKYXC, GNCHW]}
rows:
  - {block: 128x64x32, waves: 2x2, pipeline: async, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 64x32x8, waves: 4x1, pipeline: double_buffer, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {dtype: int8, atom: mma_16x8x32_i8, a_pack: 16, b_pack: 16}
sweep: {layout: [GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [nvidia_int8_aligned_and_any]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {wave_size: 32}
fixed: {dtype: fp32, atom: fma_8x4x4, a_pack: 4, b_pack: 4, blocks_per_unit: 2}
sweep: {layout: [GNHWC, NGCHW/GKYXC, GNCHW]}
rows:
  - {block: 64x32x8, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {a_pack: 8, b_pack: 8, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16], layout: [GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [cdna_16_bit_other_layouts]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32}
fixed: {a_pack: 8, b_pack: 8}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [rdna_16_bit_other_layouts]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: fp32, atom: mfma_32x32x2, a_pack: 4, b_pack: 4, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
sweep: {layout: [GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [cdna_32_bit_other_layouts]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: tf32, a_pack: 4, b_pack: 4, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
sweep: {atom: [mfma_32x32x4_xf32, mfma_32x32x16_bf16x3], layout: [GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [cdna_32_bit_other_layouts]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {atom: mfma_32x32x8_i8}
fixed: {dtype: int8, a_pack: 16, b_pack: 16, blocks_per_unit: 2}
sweep: {layout: [GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [cdna_short_int8_aligned_and_any]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {atom: mfma_32x32x16_i8}
fixed: {dtype: int8, a_pack: 16, b_pack: 16, blocks_per_unit: 2}
sweep: {layout: [GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [cdna_int8_aligned_and_any]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: int8, a_pack: 16, b_pack: 16, blocks_per_unit: 2}
sweep: {atom: [wmma_16x16x16_i8_gfx11, wmma_16x16x16_i8_gfx12], layout: [GNHWC, NGCHW/GKYXC, GNCHW]}
rows: [rdna_int8_aligned_and_any]
