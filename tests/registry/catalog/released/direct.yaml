op: grouped_conv_bwd_data
kernel: direct
targets: [sm_80]
fixed: {atom: mma_16x8x16, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 8, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 2, epilogue: direct}
  - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 128, tile_cells: 128, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 112, stages: 3, blocks_per_unit: 2}
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 64, tile_cells: 128, stages: 3, blocks_per_unit: 2, epilogue: direct}
  - {wave_channels: 16, strip: 7, waves: 8, slab_channels: 128, tile_cells: 224, stages: 2, blocks_per_unit: 1}
  - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 128, tile_cells: 128, stages: 3, blocks_per_unit: 1}
  - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 32, tile_cells: 224, stages: 2, blocks_per_unit: 2, epilogue: direct}
  - {wave_channels: 24, strip: 7, waves: 3, slab_channels: 72, tile_cells: 112, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 40, strip: 2, waves: 6, slab_channels: 256, tile_cells: 64, stages: 2, blocks_per_unit: 2}
---
# Wide groups and large filters.
op: grouped_conv_bwd_data
kernel: direct
targets: [sm_80]
fixed: {atom: mma_16x8x16, pipeline: async, stages: 2, weights: shared}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 24, strip: 4, waves: 6, slab_channels: 72, tile_cells: 256, blocks_per_unit: 2}
  - {wave_channels: 32, strip: 4, waves: 8, slab_channels: 128, tile_cells: 256, blocks_per_unit: 1}
---
# Stems.
op: grouped_conv_bwd_data
kernel: direct
targets: [sm_80]
fixed: {atom: mma_16x8x16, pipeline: async, stages: 2, weights: shared, folded: true}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 8, strip: 7, waves: 4, slab_channels: 16, tile_cells: 448, blocks_per_unit: 1}
  - {wave_channels: 8, strip: 4, waves: 8, slab_channels: 16, tile_cells: 512, blocks_per_unit: 1}
  - {wave_channels: 8, strip: 4, waves: 4, slab_channels: 16, tile_cells: 256, blocks_per_unit: 2}
---
op: grouped_conv_bwd_data
kernel: direct
targets: [sm_80]
fixed: {atom: mma_16x8x8_tf32, pipeline: async, stages: 2}
sweep: {dtype: [tf32]}
rows:
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 128, blocks_per_unit: 2}
  - {wave_channels: 8, strip: 4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 2}
