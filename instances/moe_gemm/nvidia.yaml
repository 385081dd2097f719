# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  # Each wave has registers enough for blocks of scales.
  byte_tiles:
    - {block: 128x128x128, waves: 2x4}
    - {block: 64x128x128, waves: 2x4}
    - {block: 32x128x128, waves: 1x4}
    - {block: 16x64x128, waves: 1x4}
---
# 16-bit types, with N and K that are multiples of 8.
op: moe_gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn]}
rows:
  - {block: 128x128x32, waves: 2x2, stages: 3, blocks_per_unit: 2}
  - {block: 32x128x64, waves: 1x4, stages: 4}
---
# More tiles for the layout of a linear layer.
op: moe_gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {layout: mk_nk, atom: mma_16x8x16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x32, waves: 2x4, stages: 4}
  - {block: 192x128x32, waves: 2x4, stages: 4}
  - {block: 64x256x32, waves: 1x4, stages: 4}
  - {block: 64x128x64, waves: 2x2, stages: 3}
  - {block: 64x64x64, waves: 2x2, stages: 3, blocks_per_unit: 2}
  - {block: 16x64x128, waves: 1x4, stages: 3}
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x16, waves: 4x1, blocks_per_unit: 2}
---
# wgmma behind cp.async.
op: moe_gemm
kernel: tiled
needs: {atom: wgmma_64xNx16}
fixed: {atom: wgmma_64xNx16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 192x192x64, waves: 12x1, stages: 4}
  - {block: 192x128x64, waves: 12x1, stages: 5}
  - {block: 64x128x64, waves: 4x1, stages: 4, blocks_per_unit: 2}
---
# fp8, with K a multiple of 16 and N of 8.
op: moe_gemm
kernel: tiled
needs: {atom: mma_16x8x32_f8}
fixed: {dtype: fp8, layout: mk_nk, atom: mma_16x8x32_f8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: double_buffer, stages: 2}
rows:
  - {block: 128x64x64, waves: 4x2}
  - {block: 32x128x128, waves: 1x4}
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {atom: mma_16x8x32_f8}
fixed: {dtype: fp8, atom: mma_16x8x32_f8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 16, b_pack: 16, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x32, waves: 4x2}
---
# More tiles for fp8.
op: moe_gemm
kernel: tiled
needs: {atom: mma_16x8x32_f8}
fixed: {dtype: fp8, atom: mma_16x8x32_f8, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: async, stages: 3}
rows: [byte_tiles]
---
# int8, with K a multiple of 16 and N of 8.
op: moe_gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {dtype: int8, atom: mma_16x8x32_i8, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: async, stages: 3}
rows: [byte_tiles]
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {vendor: nvidia}
fixed: {dtype: int8, atom: mma_16x8x32_i8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 16, b_pack: 16, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x32, waves: 4x2}
---
# Targets without instructions for fp8 unpack it to bf16, which is exact.
op: moe_gemm
kernel: tiled
needs: {vendor: nvidia, without_atom: mma_16x8x32_f8}
fixed: {dtype: fp8, atom: mma_16x8x16, layout: mk_nk, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
rows:
  - {block: 128x128x64, waves: 2x4}
  - {block: 64x128x64, waves: 2x4}
  - {block: 16x64x128, waves: 1x4}
---
# Any sizes.
op: moe_gemm
kernel: tiled
needs: {vendor: nvidia, without_atom: mma_16x8x32_f8}
fixed: {dtype: fp8, atom: mma_16x8x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {layout: [mk_nk, mk_kn]}
rows:
  - {block: 64x32x32, waves: 4x2}
