# yaml-language-server: $schema=../../schemas/family.schema.json
# MIOpen's NCHW: some tiles of the Hopper schedule, run between transpositions.
op: grouped_conv_bwd_weight
kernel: hopper
needs: {atom: wgmma_64xNx16}
fixed: {layout: NGCHW}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x192x64, waves: 8x1, stages: 5, cluster: 1x2}
  - {block: 128x384x32, waves: 4x2, stages: 6}
  # Up to 64 channels of dy: a tile spans several taps.
  - {block: 64x576x32, waves: 4x3, stages: 5}
  - {block: 64x192x64, waves: 4x1, stages: 6}
  - {block: 192x192x64, waves: 12x1, stages: 4, stacked_rows: true}
