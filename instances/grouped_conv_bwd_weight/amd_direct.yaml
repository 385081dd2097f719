# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16x16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 112, blocks_per_unit: 2}
  - {wave_channels: 16x16, strip: 4, waves: 12, slab_channels: 64, tile_cells: 64, blocks_per_unit: 1}
  - {wave_channels: 32x16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 128, blocks_per_unit: 2}
  - {wave_channels: 32x16, strip: 4, waves: 4, slab_channels: 64, tile_cells: 128, blocks_per_unit: 2, folded: true}
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: amd, wave_size: 32}
fixed: {pipeline: prefetch, stages: 1}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 4, slab_channels: 64, tile_cells: 64, blocks_per_unit: 2}
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 32, tile_cells: 128, blocks_per_unit: 1}
  - {wave_channels: 16x16, strip: 2, waves: 16, slab_channels: 64, tile_cells: 64, blocks_per_unit: 1}
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 1, folded: true}
