# yaml-language-server: $schema=../../schemas/family.schema.json
# Stems.
op: grouped_conv_bwd_data
kernel: direct
targets: [gfx90a, gfx942, gfx950]
fixed: {atom: mfma_16x16x16, pipeline: prefetch, stages: 1, weights: shared, folded: true}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 16, tile_cells: 128, blocks_per_unit: 1}
---
# Stems.
op: grouped_conv_bwd_data
kernel: direct
targets: [gfx1100, gfx1151]
fixed: {atom: wmma_16x16x16_gfx11, pipeline: prefetch, stages: 1, weights: shared, folded: true}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 16, tile_cells: 128, blocks_per_unit: 1}
---
# Stems.
op: grouped_conv_bwd_data
kernel: direct
targets: [gfx1201]
fixed: {atom: wmma_16x16x16_gfx12, pipeline: prefetch, stages: 1, weights: shared, folded: true}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 16, tile_cells: 128, blocks_per_unit: 1}
---
# Large depthwise filters.
op: grouped_conv_bwd_data
kernel: depthwise
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1151, gfx1201]
fixed: {pipeline: prefetch, stages: 1, epilogue: direct, weights: shared}
sweep: {dtype: [fp16, bf16, fp32]}
rows:
  - {thread_channels: 2, patch: 1x14, waves: 4, slab_channels: 8, tile_cells: 448, blocks_per_unit: 1}
