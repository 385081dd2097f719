# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types.
op: fmha_bwd
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {padding: pssk, dq: atomic, pipeline: prefetch, stages: 1}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {block: 128x64, waves: 8x1, max_head: 32, blocks_per_unit: 2}
  - {block: 128x32, waves: 8x1, max_head: 64, blocks_per_unit: 2}
  - {block: 128x16, waves: 8x1, max_head: 96, blocks_per_unit: 2, dq: separate}
  - {block: 64x64, waves: 4x1, max_head: 32, blocks_per_unit: 2, padding: npad}
  - {block: 64x32, waves: 4x1, max_head: 64, blocks_per_unit: 2, dq: separate}
  - {block: 64x32, waves: 4x2, max_head: 128, blocks_per_unit: 2}
  - {block: 64x16, waves: 4x1, max_head: 128, blocks_per_unit: 2}
  - {block: 64x16, waves: 4x1, max_head: 128, blocks_per_unit: 2, dq: separate}
  - {block: 32x32, waves: 2x2, max_head: 128, blocks_per_unit: 2}
---
# Any head size and alignment.
op: fmha_bwd
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {padding: psskddv}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16], dq: [atomic, separate]}
rows:
  - {block: 32x16, waves: 2x4, max_head: 256, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
