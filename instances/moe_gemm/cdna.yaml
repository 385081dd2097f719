# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  fp8_tiles:
    - {block: 128x128x64, waves: 2x2, blocks_per_unit: 2, atom: mfma_32x32x16_f8}
    - {block: 32x64x128, waves: 1x4, blocks_per_unit: 2}
  # One stage leaves room for blocks of scales, and each wave has columns enough for a gate.
  byte_tiles:
    - {block: 128x128x64, waves: 2x2}
    - {block: 64x128x128, waves: 2x2}
    - {block: 32x128x128, waves: 1x4}
    - {block: 16x128x128, waves: 1x4}
    - {block: 16x64x128, waves: 1x2}
---
# 16-bit types, with N and K that are multiples of 8.
op: moe_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn]}
rows:
  - {block: 128x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, atom: mfma_32x32x8}
  - {block: 32x128x64, waves: 1x4, pipeline: prefetch, stages: 1}
---
# More tiles for the layout of a linear layer.
op: moe_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {layout: mk_nk, atom: mfma_16x16x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x128x32, waves: 2x2, pipeline: prefetch, stages: 1, atom: mfma_32x32x8}
  - {block: 192x128x32, waves: 2x2, pipeline: prefetch, stages: 1, atom: mfma_32x32x8}
  - {block: 128x128x64, waves: 2x2, pipeline: prefetch, stages: 1}
  - {block: 64x128x64, waves: 2x2, pipeline: prefetch, stages: 1}
  - {block: 64x64x64, waves: 2x2, pipeline: double_buffer, stages: 2}
  - {block: 16x64x128, waves: 1x4, pipeline: prefetch, stages: 1}
  - {block: 16x64x128, waves: 1x2, pipeline: prefetch, stages: 1}  # It has room for a gate.
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 4, b_pack: 4, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x16, waves: 4x1}
---
# fp8_fnuz, with K a multiple of 16 and N of 8.
op: moe_gemm
kernel: tiled
needs: {fp8: fp8_fnuz}
fixed: {dtype: fp8_fnuz, layout: mk_nk, atom: mfma_16x16x32_f8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: double_buffer, stages: 2}
rows: [fp8_tiles]
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {fp8: fp8_fnuz}
fixed: {dtype: fp8_fnuz, atom: mfma_16x16x32_f8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x32, waves: 4x1, blocks_per_unit: 2}
---
# fp8, with K a multiple of 16 and N of 8.
op: moe_gemm
kernel: tiled
needs: {atom: mfma_32x32x16_f8, fp8: fp8}
fixed: {dtype: fp8, layout: mk_nk, atom: mfma_16x16x32_f8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: double_buffer, stages: 2}
rows: [fp8_tiles]
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {atom: mfma_16x16x32_f8, fp8: fp8}
fixed: {dtype: fp8, atom: mfma_16x16x32_f8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x32, waves: 4x1, blocks_per_unit: 2}
---
# More tiles for fp8_fnuz.
op: moe_gemm
kernel: tiled
needs: {fp8: fp8_fnuz}
fixed: {dtype: fp8_fnuz, atom: mfma_16x16x32_f8, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
rows: [byte_tiles]
---
# More tiles for fp8.
op: moe_gemm
kernel: tiled
needs: {atom: mfma_16x16x32_f8, fp8: fp8}
fixed: {dtype: fp8, atom: mfma_16x16x32_f8, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
rows: [byte_tiles]
---
# int8, with K a multiple of 16 and N of 8.
op: moe_gemm
kernel: tiled
needs: {atom: mfma_16x16x32_i8}
fixed: {dtype: int8, atom: mfma_16x16x32_i8, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
rows: [byte_tiles]
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {atom: mfma_16x16x32_i8}
fixed: {dtype: int8, atom: mfma_16x16x32_i8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x32, waves: 4x1, blocks_per_unit: 2}
---
# int8 on gfx90a's shorter instruction.
op: moe_gemm
kernel: tiled
needs: {atom: mfma_16x16x16_i8}
fixed: {dtype: int8, atom: mfma_16x16x16_i8, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
rows: [byte_tiles]
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {atom: mfma_16x16x16_i8}
fixed: {dtype: int8, atom: mfma_16x16x16_i8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x32, waves: 4x1, blocks_per_unit: 2}
---
# Targets without instructions for fp8 unpack it to bf16, which is exact.
op: moe_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64, without_atom: mfma_16x16x32_f8}
fixed: {dtype: fp8, atom: mfma_16x16x16, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
rows:
  - {block: 64x128x64, waves: 2x2}
  - {block: 32x128x64, waves: 1x4}
  - {block: 16x128x64, waves: 1x4}
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64, without_atom: mfma_16x16x32_f8}
fixed: {dtype: fp8, atom: mfma_16x16x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x32, waves: 4x1}
