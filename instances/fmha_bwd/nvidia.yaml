# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types, on any target.
op: fmha_bwd
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, padding: pssk, dq: atomic}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x32, waves: 4x1, max_head: 64, pipeline: async, stages: 3, blocks_per_unit: 1}
  - {block: 128x32, waves: 4x1, max_head: 64, pipeline: async, stages: 3, blocks_per_unit: 1, dq: separate}
  - {block: 128x64, waves: 4x1, max_head: 32, pipeline: async, stages: 2, blocks_per_unit: 1}
  - {block: 96x32, waves: 3x1, max_head: 64, pipeline: async, stages: 3, blocks_per_unit: 1}
  - {block: 64x64, waves: 4x1, max_head: 64, pipeline: async, stages: 2, blocks_per_unit: 1, dq: separate}
  - {block: 64x32, waves: 4x1, max_head: 128, pipeline: async, stages: 2, blocks_per_unit: 1}
  - {block: 64x32, waves: 4x1, max_head: 128, pipeline: async, stages: 2, blocks_per_unit: 1, padding: psskddv}
  - {block: 64x16, waves: 4x2, max_head: 192, pipeline: async, stages: 2, blocks_per_unit: 1}
  - {block: 32x32, waves: 2x2, max_head: 128, pipeline: async, stages: 2, blocks_per_unit: 1, dq: separate}
  - {block: 32x16, waves: 2x4, max_head: 256, pipeline: prefetch, stages: 1, blocks_per_unit: 1, padding: psskddv, dq: separate}
---
# Larger tiles, for targets with the shared memory.
op: fmha_bwd
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, padding: pssk, dq: atomic, pipeline: async, stages: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x64, waves: 8x1, max_head: 128, blocks_per_unit: 1}
  - {block: 64x64, waves: 4x1, max_head: 64, blocks_per_unit: 1, padding: npad}
  - {block: 64x64, waves: 4x1, max_head: 128, blocks_per_unit: 1, dq: separate}
  - {block: 64x64, waves: 4x1, max_head: 128, blocks_per_unit: 1}
  - {block: 64x32, waves: 4x2, max_head: 256, blocks_per_unit: 1}
