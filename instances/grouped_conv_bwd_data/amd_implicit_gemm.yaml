# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types on CDNA. Aligned channels first; gfx950 has wider instructions for those.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16}
fixed: {a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {atom: mfma_32x32x8, block: 256x256x32, waves: 2x4, pipeline: double_buffer, stages: 2}
  - {atom: mfma_32x32x8, block: 256x128x32, waves: 2x2, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
  - {atom: mfma_16x16x16, block: 128x128x64, waves: 2x2, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
  - {atom: mfma_32x32x8, block: 128x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {atom: mfma_32x32x8, block: 256x64x32, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 3, scheduler: interwave}
  - {atom: mfma_16x16x16, block: 64x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}  # Few rows.
  - {atom: mfma_16x16x16, block: 128x48x64, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
  - {atom: mfma_32x32x8, block: 128x32x32, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 4, scheduler: interwave}
  - {atom: mfma_32x32x8, block: 128x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, pointwise: true}
  - {atom: mfma_16x16x16, block: 128x64x64, waves: 2x2, pipeline: prefetch, stages: 1, blocks_per_unit: 2, pointwise: true}
  - {atom: mfma_32x32x8, block: 128x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, bake: filter}
  - {atom: mfma_32x32x8, block: 128x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, bake: nothing}
---
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {atom: mfma_32x32x16}
fixed: {a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {atom: mfma_32x32x16, block: 256x256x64, waves: 4x2, pipeline: async, stages: 2}
  - {atom: mfma_16x16x32, block: 256x128x64, waves: 4x1, pipeline: async, stages: 3}
  - {atom: mfma_32x32x16, block: 128x128x32, waves: 4x1, pipeline: async, stages: 4, blocks_per_unit: 2, epilogue: direct}
  - {atom: mfma_16x16x32, block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  - {atom: mfma_32x32x16, block: 256x64x64, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, scheduler: interwave}
  - {atom: mfma_16x16x32, block: 64x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 4}  # Few rows.
  - {atom: mfma_16x16x32, block: 128x48x64, waves: 4x1, pipeline: double_buffer, stages: 2, blocks_per_unit: 3, epilogue: direct}
  - {atom: mfma_32x32x16, block: 128x32x32, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 4, scheduler: interwave}
  - {atom: mfma_32x32x16, block: 256x128x32, waves: 4x1, pipeline: async, stages: 3, blocks_per_unit: 2, pointwise: true}
  - {atom: mfma_16x16x32, block: 128x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 3, pointwise: true}
  - {atom: mfma_32x32x16, block: 128x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 3, bake: filter}
  - {atom: mfma_32x32x16, block: 128x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 3, bake: nothing}
---
# Narrow groups, and channels that are not multiples of 8.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, a_pack: 8, b_pack: 8, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x32x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, merged_groups: 4}
  - {block: 128x16x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, epilogue: direct}
  - {block: 128x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4}
  - {block: 64x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 2, b_vector: 2, c_vector: 2}
  # Stems: wide dy, and three channels of dx.
  - {block: 128x16x64, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 1, c_vector: 1, epilogue: direct}
  - {block: 128x32x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 1, c_vector: 8, merged_groups: 32}
---
# These two take any problem.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 4, b_pack: 4, bake: nothing, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 64x32x16, waves: 4x1}
  - {block: 64x16x16, waves: 4x1, offset_bits: 64, epilogue: direct}
---
# 16-bit types on RDNA. Its two generations share their tiles, but not their instruction.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {atom: wmma_16x16x16_gfx11}
fixed: {atom: wmma_16x16x16_gfx11, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 64x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4}  # Few rows.
  - {block: 128x48x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, epilogue: direct}
  - {block: 128x16x32, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 8, epilogue: direct}
  - {block: 128x32x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, merged_groups: 4}
  - {block: 128x64x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, bake: filter}
  - {block: 128x64x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, bake: nothing}
  # Channels that are not multiples of 8.
  - {block: 128x64x32, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4, blocks_per_unit: 4}
  - {block: 64x64x32, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 2, b_vector: 2, c_vector: 2, blocks_per_unit: 4}
  - {block: 128x16x64, waves: 8x1, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 1, c_vector: 1, blocks_per_unit: 4, epilogue: direct}
  - {block: 128x16x16, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 1, c_vector: 8, blocks_per_unit: 4, merged_groups: 16}
  # These two take any problem.
  - {block: 64x32x16, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 4, bake: nothing}
  - {block: 64x16x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 4, bake: nothing, offset_bits: 64, epilogue: direct}
---
# These tiles need RDNA's larger register file.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {atom: wmma_16x16x16_gfx11, simd_registers: 1536}
fixed: {atom: wmma_16x16x16_gfx11, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x32, waves: 4x4, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 2}
  - {block: 128x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4}
  - {block: 256x64x32, waves: 8x1, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, scheduler: interwave}
  - {block: 128x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, pointwise: true}
---
# With a smaller one, fewer blocks share a compute unit.
op: grouped_conv_bwd_data
kernel: implicit_gemm
targets: [gfx1102, gfx1103, gfx1150]
fixed: {atom: wmma_16x16x16_gfx11, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 2}
  - {block: 128x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 2, pointwise: true}
---
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {atom: wmma_16x16x16_gfx12}
fixed: {atom: wmma_16x16x16_gfx12, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x32, waves: 2x4, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 2}
  - {block: 128x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4}
  - {block: 256x64x32, waves: 8x1, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, scheduler: interwave}
  - {block: 64x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4}  # Few rows.
  - {block: 128x48x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, epilogue: direct}
  - {block: 128x16x32, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 8, epilogue: direct}
  - {block: 128x32x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, merged_groups: 4}
  - {block: 128x128x32, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, pointwise: true}
  - {block: 128x64x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, bake: filter}
  - {block: 128x64x32, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4, bake: nothing}
  # Channels that are not multiples of 8.
  - {block: 128x64x32, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 4, b_vector: 4, c_vector: 4, blocks_per_unit: 4}
  - {block: 64x64x32, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 2, b_vector: 2, c_vector: 2, blocks_per_unit: 4}
  - {block: 128x16x64, waves: 8x1, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 1, c_vector: 1, blocks_per_unit: 4, epilogue: direct}
  - {block: 128x16x16, waves: 4x1, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 1, c_vector: 8, blocks_per_unit: 4, merged_groups: 16}
  # These two take any problem.
  - {block: 64x32x16, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 4, bake: nothing}
  - {block: 64x16x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 4, bake: nothing, offset_bits: 64, epilogue: direct}
