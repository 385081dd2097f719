# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types, on any target.
op: fmha_fwd
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, padding: pssk}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x32, waves: 4x1, max_head: 128, pipeline: async, stages: 2, blocks_per_unit: 1}
  - {block: 96x32, waves: 3x1, max_head: 64, pipeline: async, stages: 2, blocks_per_unit: 3}
  - {block: 64x64, waves: 4x1, max_head: 128, pipeline: async, stages: 2, blocks_per_unit: 1, resident: registers}
  - {block: 64x32, waves: 4x1, max_head: 256, pipeline: async, stages: 2, blocks_per_unit: 1}
  - {block: 64x16, waves: 4x1, max_head: 192, pipeline: async, stages: 2, blocks_per_unit: 2, resident: registers}
  - {block: 32x32, waves: 2x1, max_head: 64, pipeline: async, stages: 2, blocks_per_unit: 4, resident: registers}
  - {block: 16x64, waves: 1x1, max_head: 128, pipeline: async, stages: 3, blocks_per_unit: 1, resident: registers}  # Decoding.
  - {block: 16x32, waves: 1x1, max_head: 256, pipeline: async, stages: 3, blocks_per_unit: 1}
  - {block: 64x64, waves: 4x1, max_head: 128, pipeline: async, stages: 2, blocks_per_unit: 1, padding: psskddv}
  - {block: 32x16, waves: 2x2, max_head: 256, pipeline: prefetch, stages: 1, blocks_per_unit: 1, padding: psskddv}
---
# Larger tiles, for targets with the shared memory.
op: fmha_fwd
kernel: tiled
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, padding: pssk, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x32, waves: 8x1, max_head: 128, stages: 3, blocks_per_unit: 1}
  - {block: 128x64, waves: 4x1, max_head: 128, stages: 2, blocks_per_unit: 1}
  - {block: 128x64, waves: 4x1, max_head: 128, stages: 2, blocks_per_unit: 1, padding: npad}
  - {block: 128x128, waves: 4x1, max_head: 64, stages: 2, blocks_per_unit: 1}
  - {block: 128x32, waves: 4x1, max_head: 64, stages: 3, blocks_per_unit: 3}
  - {block: 96x32, waves: 3x1, max_head: 64, stages: 2, blocks_per_unit: 4}
  - {block: 128x32, waves: 8x1, max_head: 256, stages: 2, blocks_per_unit: 1}
  - {block: 128x64, waves: 8x1, max_head: 192, stages: 2, blocks_per_unit: 1}
---
# Only these have room for so large a head in this tile.
op: fmha_fwd
kernel: tiled
needs: {vendor: nvidia, shared_kib: 227}
fixed: {atom: mma_16x8x16, padding: pssk}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x64, waves: 8x1, max_head: 256, pipeline: async, stages: 2, blocks_per_unit: 1}
---
# fp8.
op: fmha_fwd
kernel: tiled
needs: {atom: mma_16x8x32_f8, not_on: [sm_90a, sm_100]}
fixed: {dtype: fp8, atom: mma_16x8x32_f8, padding: pssk}
rows:
  - {block: 256x32, waves: 8x1, max_head: 128, pipeline: double_buffer, stages: 2, blocks_per_unit: 1}
  - {block: 128x128, waves: 8x1, max_head: 128, pipeline: double_buffer, stages: 2, blocks_per_unit: 1, resident: registers}
  - {block: 128x64, waves: 8x1, max_head: 128, pipeline: double_buffer, stages: 2, blocks_per_unit: 1, resident: registers}
  - {block: 128x32, waves: 8x1, max_head: 256, pipeline: double_buffer, stages: 2, blocks_per_unit: 1}
  - {block: 64x64, waves: 4x1, max_head: 128, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, resident: registers}
  - {block: 32x64, waves: 2x1, max_head: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 2, resident: registers}
  - {block: 16x64, waves: 1x2, max_head: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 2, resident: registers}
  - {block: 64x32, waves: 4x2, max_head: 256, pipeline: prefetch, stages: 1, blocks_per_unit: 1, padding: psskddv}
---
# fp8, widened to fp16. Before sm_89 there is no such instruction, and sm_90 widens it anyway.
op: fmha_fwd
kernel: tiled
needs: {vendor: nvidia}
fixed: {dtype: fp8, atom: mma_16x8x16, padding: pssk}
rows:
  - {block: 256x32, waves: 8x1, max_head: 64, pipeline: double_buffer, stages: 2, blocks_per_unit: 1}
  - {block: 128x64, waves: 8x1, max_head: 128, pipeline: double_buffer, stages: 2, blocks_per_unit: 1, resident: registers}
  - {block: 128x32, waves: 4x1, max_head: 64, pipeline: double_buffer, stages: 2, blocks_per_unit: 1}
  - {block: 64x64, waves: 4x1, max_head: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 2, resident: registers}
  - {block: 64x32, waves: 4x1, max_head: 256, pipeline: prefetch, stages: 1, blocks_per_unit: 1}
  - {block: 32x32, waves: 2x1, max_head: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 2, resident: registers}
  - {block: 16x64, waves: 1x2, max_head: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 2, resident: registers}
  - {block: 32x16, waves: 2x2, max_head: 256, pipeline: prefetch, stages: 1, blocks_per_unit: 1, padding: psskddv}
