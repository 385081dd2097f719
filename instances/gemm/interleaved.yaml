# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types on gfx90a and gfx942.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16}
fixed: {scheduler: interleaved, atom: mfma_16x16x16, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows: [interleaved_cdna]
---
# More tiles for the layout of a linear layer. Those with 192 columns are there to fill 304 CUs.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16}
fixed: {scheduler: interleaved, layout: mk_nk, atom: mfma_16x16x16, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x256x64, waves: 2x4, blocks_per_unit: 1, atom: mfma_32x32x8}
  - {block: 256x192x64, waves: 4x2, blocks_per_unit: 1}
  - {block: 128x192x64, waves: 2x2, blocks_per_unit: 1}
---
# With a step of 64, the other layouts would spill.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16}
fixed: {scheduler: interleaved, atom: mfma_32x32x8, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16], layout: [mk_kn, km_kn, km_nk]}
rows:
  - {block: 256x256x32, waves: 2x4, blocks_per_unit: 1}
---
op: gemm
kernel: stream_k
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16}
fixed: {scheduler: interleaved, layout: mk_nk, atom: mfma_16x16x16, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x128x64, waves: 4x2, blocks_per_unit: 1}
---
# gfx950 has wider instructions, and room for two stages.
op: gemm
kernel: tiled
needs: {atom: mfma_32x32x16}
fixed: {scheduler: interleaved, atom: mfma_16x16x32, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows: [interleaved_cdna]
---
op: gemm
kernel: tiled
needs: {atom: mfma_32x32x16}
fixed: {scheduler: interleaved, layout: mk_nk, atom: mfma_16x16x32, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x256x64, waves: 2x4, blocks_per_unit: 1, atom: mfma_32x32x16}
---
# RDNA. Fragments take twice the registers on gfx11, so only gfx12 has room for the wider tile.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {scheduler: interleaved, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows: [interleaved_rdna]
---
op: gemm
kernel: tiled
needs: {atom: wmma_16x16x16_gfx12}
fixed: {scheduler: interleaved, layout: mk_nk, atom: wmma_16x16x16_gfx12, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x32, waves: 2x4, blocks_per_unit: 2}
---
# 8-bit types and tf32.
op: gemm
kernel: tiled
needs: {fp8: fp8_fnuz}
fixed: {scheduler: interleaved, layout: mk_nk, dtype: fp8_fnuz, atom: mfma_16x16x32_f8, pipeline: prefetch, stages: 1, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
rows:
  - {block: 256x256x128, waves: 2x4, blocks_per_unit: 1, atom: mfma_32x32x16_f8}
  - interleaved_8_bit
---
op: gemm
kernel: tiled
needs: {atom: mfma_16x16x32_f8, fp8: fp8}
fixed: {scheduler: interleaved, layout: mk_nk, dtype: fp8, atom: mfma_16x16x32_f8, pipeline: prefetch, stages: 1, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
rows:
  - {block: 256x256x128, waves: 2x4, blocks_per_unit: 1, atom: mfma_32x32x16_f8}
  - interleaved_8_bit
---
op: gemm
kernel: tiled
needs: {atom: mfma_16x16x32_i8}
fixed: {scheduler: interleaved, layout: mk_nk, dtype: int8, atom: mfma_16x16x32_i8, pipeline: prefetch, stages: 1, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
rows:
  - {block: 256x256x128, waves: 2x4, blocks_per_unit: 1, atom: mfma_32x32x16_i8}
  - interleaved_8_bit
---
op: gemm
kernel: tiled
needs: {atom: mfma_16x16x8_xf32}
fixed: {scheduler: interleaved, dtype: tf32, layout: mk_nk, atom: mfma_16x16x8_xf32, pipeline: prefetch, stages: 1, a_vector: 4, b_vector: 4, c_vector: 4, a_pack: 4, b_pack: 4}
rows:
  - {block: 256x128x32, waves: 4x2, blocks_per_unit: 1}
  - {block: 128x128x32, waves: 2x2, blocks_per_unit: 2}
