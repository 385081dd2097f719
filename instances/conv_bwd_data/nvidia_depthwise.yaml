# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_data
kernel: depthwise
targets: [sm_80]
fixed: {pipeline: async, epilogue: direct}
sweep: {dtype: [fp16, bf16, fp32]}
rows:
  - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 160, tile_cells: 128, stages: 2, blocks_per_unit: 2}
  - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 96, tile_cells: 256, stages: 2, blocks_per_unit: 2}
  - {thread_channels: 4, patch: 2x2, waves: 8, slab_channels: 160, tile_cells: 64, stages: 3, blocks_per_unit: 3}
  - {thread_channels: 2, patch: 2x7, waves: 8, slab_channels: 64, tile_cells: 256, stages: 2, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x7, waves: 8, slab_channels: 32, tile_cells: 448, stages: 2, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 32, tile_cells: 448, stages: 2, blocks_per_unit: 3}
  - {thread_channels: 2, patch: 4x7, waves: 4, slab_channels: 32, tile_cells: 448, stages: 2, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 7x2, waves: 12, slab_channels: 64, tile_cells: 448, stages: 2, blocks_per_unit: 1}
  - {thread_channels: 1, patch: 7x7, waves: 4, slab_channels: 32, tile_cells: 196, stages: 2, blocks_per_unit: 4}
---
op: grouped_conv_bwd_data
kernel: depthwise
targets: [sm_80]
sweep: {dtype: [fp16, bf16, fp32]}
rows:
  - {thread_channels: 2, patch: 2x4, waves: 8, slab_channels: 96, tile_cells: 128, pipeline: async, stages: 2, blocks_per_unit: 2}
  # Odd channel counts, which no 4-byte copy can take.
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, epilogue: direct}
