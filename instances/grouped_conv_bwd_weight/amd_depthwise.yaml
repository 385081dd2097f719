# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: amd}
fixed: {pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16, fp32]}
rows:
  - {thread_channels: 4, patch: 2x2, waves: 8, slab_channels: 128, tile_cells: 128, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 64, tile_cells: 112, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 32, tile_cells: 224, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 1x14, waves: 4, slab_channels: 8, tile_cells: 448, blocks_per_unit: 1}
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 64, blocks_per_unit: 2}
