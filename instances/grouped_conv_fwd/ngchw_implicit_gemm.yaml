# yaml-language-server: $schema=../../schemas/family.schema.json
# MIOpen's NCHW: tiles for NHWGC, run between transpositions.
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, layout: NGCHW}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x128x32, waves: 2x2, pipeline: async, stages: 3, b_vector: 8, blocks_per_unit: 2}
  - {block: 128x64x32, waves: 2x2, pipeline: async, stages: 4, b_vector: 8, blocks_per_unit: 3}
  - {block: 128x32x32, waves: 4x1, pipeline: async, stages: 3, b_vector: 8, blocks_per_unit: 4}
  - {block: 128x96x32, waves: 4x1, pipeline: async, stages: 3, b_vector: 8, blocks_per_unit: 2, pointwise: true}
  - {block: 128x16x32, waves: 4x1, pipeline: double_buffer, stages: 2, b_vector: 1, blocks_per_unit: 4, merged_groups: 16}  # Depthwise.
  - {block: 64x64x32, waves: 2x2, pipeline: async, stages: 3, a_vector: 2, b_vector: 2, c_vector: 2, blocks_per_unit: 2}
  - {block: 128x64x16, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 1, b_vector: 1, blocks_per_unit: 3}  # Stems.
  - {block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {dtype: tf32, atom: mma_16x8x8_tf32, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, layout: NGCHW, blocks_per_unit: 2}
rows:
  - {block: 128x128x16, waves: 2x2, pipeline: async, stages: 3}
  - {block: 128x64x32, waves: 2x2, pipeline: async, stages: 2}
  - {block: 64x32x8, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: nvidia}
fixed: {dtype: int8, atom: mma_16x8x32_i8, a_pack: 16, b_pack: 16, layout: NGCHW}
rows: [nvidia_int8_aligned_and_any]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {wave_size: 32}
fixed: {dtype: fp32, atom: fma_8x4x4, a_vector: 4, b_vector: 1, c_vector: 4, a_pack: 4, b_pack: 4, layout: NGCHW}
rows:
  - {block: 128x128x16, waves: 2x4, pipeline: double_buffer, stages: 2, b_vector: 4}
  - {block: 128x8x8, waves: 4x1, pipeline: double_buffer, stages: 2, blocks_per_unit: 4, merged_groups: 8}  # Depthwise.
  - {block: 128x64x8, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 1, blocks_per_unit: 2}  # Stems.
  - {block: 64x32x8, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, a_vector: 8, b_vector: 1, c_vector: 8, a_pack: 8, b_pack: 8, layout: NGCHW, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {atom: mfma_32x32x8, block: 128x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, b_vector: 8}
  - {atom: mfma_32x32x8, block: 128x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, b_vector: 8}
  - {block: 128x16x32, waves: 4x1, pipeline: double_buffer, stages: 2, merged_groups: 16}  # Depthwise.
  - {block: 128x64x32, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1}  # Stems.
  - {block: 64x32x32, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32}
fixed: {a_vector: 8, b_vector: 1, c_vector: 8, a_pack: 8, b_pack: 8, layout: NGCHW}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {block: 128x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, b_vector: 8, blocks_per_unit: 3}
  - {block: 128x64x32, waves: 4x2, pipeline: double_buffer, stages: 2, b_vector: 8, blocks_per_unit: 4}
  - {block: 128x16x16, waves: 4x1, pipeline: double_buffer, stages: 2, blocks_per_unit: 4, merged_groups: 16}  # Depthwise.
  - {block: 128x64x16, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 1, blocks_per_unit: 2}  # Stems.
  - {block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: fp32, atom: mfma_32x32x2, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, layout: NGCHW, blocks_per_unit: 2}
rows: [cdna_32_bit_ngchw]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: tf32, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4, layout: NGCHW, blocks_per_unit: 2}
sweep: {atom: [mfma_32x32x4_xf32, mfma_32x32x16_bf16x3]}
rows: [cdna_32_bit_ngchw]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {atom: mfma_32x32x8_i8}
fixed: {dtype: int8, a_pack: 16, b_pack: 16, layout: NGCHW, blocks_per_unit: 2}
rows: [cdna_short_int8_aligned_and_any]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {atom: mfma_32x32x16_i8}
fixed: {dtype: int8, a_pack: 16, b_pack: 16, layout: NGCHW, blocks_per_unit: 2}
rows: [cdna_int8_aligned_and_any]
---
op: grouped_conv_fwd
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 32}
fixed: {dtype: int8, a_pack: 16, b_pack: 16, layout: NGCHW, blocks_per_unit: 2}
sweep: {atom: [wmma_16x16x16_i8_gfx11, wmma_16x16x16_i8_gfx12]}
rows: [rdna_int8_aligned_and_any]
