# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_data
kernel: direct
targets: [sm_80]
fixed: {layout: NGCHW, atom: mma_16x8x16, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 8, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 128, tile_cells: 128, stages: 3, blocks_per_unit: 1}
  - {wave_channels: 8, strip: 4, waves: 8, slab_channels: 16, tile_cells: 512, stages: 2, blocks_per_unit: 1, weights: shared, folded: true}
---
op: grouped_conv_bwd_data
kernel: depthwise
targets: [sm_80]
fixed: {layout: NGCHW, stages: 2, epilogue: direct}
sweep: {dtype: [fp16, bf16, fp32]}
rows:
  - {thread_channels: 2, patch: 2x7, waves: 8, slab_channels: 32, tile_cells: 256, pipeline: async, blocks_per_unit: 2}
  - {thread_channels: 1, patch: 2x14, waves: 8, slab_channels: 32, tile_cells: 448, pipeline: async, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 1x14, waves: 8, slab_channels: 8, tile_cells: 448, pipeline: async, blocks_per_unit: 1, weights: shared}
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, pipeline: double_buffer, blocks_per_unit: 2}
---
op: grouped_conv_bwd_data
kernel: direct
targets: [gfx90a, gfx942, gfx950]
fixed: {layout: NGCHW, atom: mfma_16x16x16, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 1}
---
op: grouped_conv_bwd_data
kernel: direct
targets: [gfx1100, gfx1151]
fixed: {layout: NGCHW, atom: wmma_16x16x16_gfx11, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 1}
---
op: grouped_conv_bwd_data
kernel: direct
targets: [gfx1201]
fixed: {layout: NGCHW, atom: wmma_16x16x16_gfx12, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 1}
---
op: grouped_conv_bwd_data
kernel: depthwise
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1151, gfx1201]
fixed: {layout: NGCHW, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {dtype: [fp16, bf16, fp32]}
rows:
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 64, blocks_per_unit: 2}
