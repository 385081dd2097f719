# yaml-language-server: $schema=../../schemas/family.schema.json
# fp32 on targets whose matrix units would round it.
op: fmha_fwd
kernel: tiled
needs: {wave_size: 32}
fixed: {dtype: fp32, atom: fma_8x4x4, padding: pssk, pipeline: prefetch, stages: 1}
rows:
  - {block: 128x32, waves: 4x1, max_head: 32, blocks_per_unit: 1}
  - {block: 128x16, waves: 4x1, max_head: 64, blocks_per_unit: 1}
  - {block: 64x32, waves: 4x1, max_head: 64, blocks_per_unit: 1}
  - {block: 64x16, waves: 4x1, max_head: 128, blocks_per_unit: 1}
  - {block: 32x32, waves: 4x1, max_head: 128, blocks_per_unit: 1}
  - {block: 32x16, waves: 4x1, max_head: 192, blocks_per_unit: 1}
  - {block: 8x16, waves: 1x2, max_head: 128, blocks_per_unit: 1}
  - {block: 16x16, waves: 2x2, max_head: 256, blocks_per_unit: 1, padding: psskddv}
