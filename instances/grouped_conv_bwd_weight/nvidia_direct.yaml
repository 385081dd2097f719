# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16x16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 112, stages: 2, blocks_per_unit: 3}
  - {wave_channels: 16x16, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 1}
  - {wave_channels: 16x16, strip: 7, waves: 8, slab_channels: 128, tile_cells: 112, stages: 3, blocks_per_unit: 1}
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 128, tile_cells: 64, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16x16, strip: 7, waves: 8, slab_channels: 32, tile_cells: 224, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16x16, strip: 7, waves: 12, slab_channels: 64, tile_cells: 112, stages: 3, blocks_per_unit: 1}
  - {wave_channels: 32x16, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 1}
  - {wave_channels: 32x16, strip: 7, waves: 4, slab_channels: 32, tile_cells: 224, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16x16, strip: 7, waves: 4, slab_channels: 32, tile_cells: 112, stages: 3, blocks_per_unit: 2}
  - {wave_channels: 16x24, strip: 7, waves: 6, slab_channels: 72, tile_cells: 112, stages: 2, blocks_per_unit: 2}
---
# Wide groups.
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 80x40, strip: 2, waves: 6, slab_channels: 240, tile_cells: 64, stages: 3, blocks_per_unit: 1}
  - {wave_channels: 48x16, strip: 7, waves: 15, slab_channels: 80, tile_cells: 112, stages: 2, blocks_per_unit: 1}
---
# Stems.
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, pipeline: double_buffer, stages: 2, folded: true}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 32x16, strip: 8, waves: 4, slab_channels: 128, tile_cells: 256, blocks_per_unit: 2}
  - {wave_channels: 16x16, strip: 8, waves: 8, slab_channels: 128, tile_cells: 256, blocks_per_unit: 2}
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x8_tf32, pipeline: async, stages: 2}
sweep: {dtype: [tf32]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 64, blocks_per_unit: 2}
  - {wave_channels: 16x8, strip: 4, waves: 8, slab_channels: 32, tile_cells: 64, blocks_per_unit: 2}
