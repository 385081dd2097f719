# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: nvidia}
fixed: {pipeline: async, stages: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 160, tile_cells: 128, blocks_per_unit: 1}
  - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 96, tile_cells: 128, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x7, waves: 8, slab_channels: 64, tile_cells: 256, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x14, waves: 4, slab_channels: 32, tile_cells: 448, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 7x2, waves: 12, slab_channels: 64, tile_cells: 448, blocks_per_unit: 1}
  - {thread_channels: 1, patch: 7x7, waves: 4, slab_channels: 32, tile_cells: 196, blocks_per_unit: 3}
  - {thread_channels: 1, patch: 7x4, waves: 8, slab_channels: 32, tile_cells: 448, blocks_per_unit: 2}
  - {thread_channels: 1, patch: 2x14, waves: 8, slab_channels: 32, tile_cells: 448, blocks_per_unit: 2}
---
# Large filters.
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: nvidia}
fixed: {pipeline: async, stages: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {thread_channels: 2, patch: 2x14, waves: 8, slab_channels: 32, tile_cells: 448, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x14, waves: 8, slab_channels: 16, tile_cells: 896, blocks_per_unit: 1}
  - {thread_channels: 2, patch: 1x14, waves: 8, slab_channels: 8, tile_cells: 896, blocks_per_unit: 2}
---
# Odd channel counts, which no 4-byte copy can take.
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: nvidia}
fixed: {pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, blocks_per_unit: 2}
---
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: nvidia}
fixed: {pipeline: async, stages: 2}
sweep: {dtype: [fp32]}
rows:
  - {thread_channels: 2, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 2}
  - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 16, tile_cells: 448, blocks_per_unit: 3}
  - {thread_channels: 1, patch: 7x7, waves: 4, slab_channels: 16, tile_cells: 392, blocks_per_unit: 3}
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 1x14, waves: 8, slab_channels: 8, tile_cells: 448, blocks_per_unit: 1}
