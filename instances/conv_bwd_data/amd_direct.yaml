# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_data
kernel: direct
targets: [gfx90a, gfx942, gfx950]
fixed: {atom: mfma_16x16x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 64, tile_cells: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
