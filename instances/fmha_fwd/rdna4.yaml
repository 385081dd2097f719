# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types.
op: fmha_fwd
kernel: tiled
needs: {atom: wmma_16x16x16_gfx12}
fixed: {atom: wmma_16x16x16_gfx12, padding: pssk, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x64, waves: 8x1, max_head: 128, blocks_per_unit: 3, resident: registers}
  - {block: 128x64, waves: 8x1, max_head: 128, blocks_per_unit: 3, resident: registers, padding: npad}
  - {block: 128x32, waves: 8x1, max_head: 128, blocks_per_unit: 3, resident: registers}
  - {block: 64x32, waves: 4x1, max_head: 128, blocks_per_unit: 4, resident: registers}
  - {block: 256x32, waves: 8x1, max_head: 64, blocks_per_unit: 2, resident: registers}
  - {block: 64x64, waves: 4x1, max_head: 64, blocks_per_unit: 4, resident: registers}
  - {block: 32x32, waves: 2x1, max_head: 64, blocks_per_unit: 6, resident: registers}
  - {block: 64x16, waves: 4x1, max_head: 256, blocks_per_unit: 2}
  - {block: 16x16, waves: 1x1, max_head: 128, blocks_per_unit: 8, resident: registers}  # Decoding.
  - {block: 64x32, waves: 4x1, max_head: 128, blocks_per_unit: 3, padding: psskddv}
  - {block: 32x16, waves: 2x2, max_head: 256, blocks_per_unit: 2, padding: psskddv}
---
# fp8.
op: fmha_fwd
kernel: tiled
needs: {atom: wmma_16x16x16_f8_gfx12}
fixed: {dtype: fp8, atom: wmma_16x16x16_f8_gfx12, padding: pssk, pipeline: prefetch, stages: 1}
rows:
  - {block: 256x32, waves: 8x1, max_head: 64, blocks_per_unit: 2, resident: registers}
  - {block: 128x64, waves: 8x1, max_head: 128, blocks_per_unit: 3, resident: registers}
  - {block: 128x32, waves: 8x1, max_head: 256, blocks_per_unit: 2}
  - {block: 64x64, waves: 4x1, max_head: 128, blocks_per_unit: 4, resident: registers}
  - {block: 64x32, waves: 4x1, max_head: 128, blocks_per_unit: 4, resident: registers}
  - {block: 32x32, waves: 2x1, max_head: 128, blocks_per_unit: 6, resident: registers}
  - {block: 16x32, waves: 1x1, max_head: 128, blocks_per_unit: 8, resident: registers}
  - {block: 32x16, waves: 2x2, max_head: 256, blocks_per_unit: 2, padding: psskddv}
