# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_data
kernel: depthwise
targets: [sm_80]
fixed: {pipeline: async, epilogue: direct}
sweep: {dtype: [fp16, bf16]}
rows:
  - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 160, tile_cells: 128, stages: 2, blocks_per_unit: 2}
  - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 96, tile_cells: 256, stages: 2, blocks_per_unit: 2}
  - {thread_channels: 4, patch: 2x2, waves: 8, slab_channels: 96, tile_cells: 64, stages: 3, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x7, waves: 8, slab_channels: 64, tile_cells: 256, stages: 2, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 32, tile_cells: 448, stages: 2, blocks_per_unit: 3}
  - {thread_channels: 2, patch: 2x14, waves: 4, slab_channels: 32, tile_cells: 448, stages: 2, blocks_per_unit: 3}
  - {thread_channels: 2, patch: 7x2, waves: 12, slab_channels: 64, tile_cells: 448, stages: 2, blocks_per_unit: 1}
  - {thread_channels: 1, patch: 7x7, waves: 4, slab_channels: 32, tile_cells: 196, stages: 2, blocks_per_unit: 4}
  - {thread_channels: 1, patch: 2x14, waves: 4, slab_channels: 32, tile_cells: 224, stages: 2, blocks_per_unit: 4}
---
# Large filters.
op: grouped_conv_bwd_data
kernel: depthwise
targets: [sm_80]
fixed: {pipeline: async, stages: 2, epilogue: direct, weights: shared}
sweep: {dtype: [fp16, bf16]}
rows:
  - {thread_channels: 2, patch: 2x14, waves: 4, slab_channels: 32, tile_cells: 448, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 1x14, waves: 8, slab_channels: 16, tile_cells: 896, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 1x14, waves: 8, slab_channels: 8, tile_cells: 896, blocks_per_unit: 1}
  - {thread_channels: 2, patch: 1x28, waves: 8, slab_channels: 8, tile_cells: 1792, blocks_per_unit: 1}
---
# Odd channel counts, which no 4-byte copy can take.
op: grouped_conv_bwd_data
kernel: depthwise
targets: [sm_80]
fixed: {pipeline: double_buffer, stages: 2, epilogue: direct}
sweep: {dtype: [fp16, bf16]}
rows:
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, blocks_per_unit: 2}
---
op: grouped_conv_bwd_data
kernel: depthwise
targets: [sm_80]
fixed: {pipeline: async, stages: 2, epilogue: direct}
sweep: {dtype: [fp32]}
rows:
  - {thread_channels: 2, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 2}
  - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 16, tile_cells: 448, blocks_per_unit: 3}
  - {thread_channels: 1, patch: 7x7, waves: 4, slab_channels: 16, tile_cells: 392, blocks_per_unit: 3}
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 1x14, waves: 8, slab_channels: 8, tile_cells: 448, blocks_per_unit: 1, weights: shared}
