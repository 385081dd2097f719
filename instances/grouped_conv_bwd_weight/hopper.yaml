# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_weight
kernel: hopper
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x192x64, waves: 8x1, stages: 5}
  - {block: 128x192x64, waves: 8x1, stages: 5, cluster: 1x2}
  - {block: 128x128x64, waves: 8x1, stages: 6}
  - {block: 192x192x64, waves: 12x1, stages: 4}
  - {block: 256x192x32, waves: 8x1, stages: 7}
  - {block: 128x384x32, waves: 4x2, stages: 6}
  - {block: 256x64x64, waves: 8x1, stages: 5}
  # Up to 64 channels of dy: a tile spans several taps.
  - {block: 64x576x32, waves: 4x3, stages: 5}
  - {block: 64x256x64, waves: 4x1, stages: 5}
  - {block: 64x192x64, waves: 4x1, stages: 6}
  - {block: 192x192x64, waves: 12x1, stages: 4, stacked_rows: true}
  - {block: 192x96x64, waves: 12x1, stages: 5, stacked_rows: true}
---
# In tf32, M runs over the taps and the channels of x.
op: grouped_conv_bwd_weight
kernel: hopper
needs: {atom: wgmma_64xNx8_tf32}
fixed: {dtype: tf32, atom: wgmma_64xNx8_tf32}
sweep: {layout: [NHWGC, NGCHW]}
rows:
  - {block: 128x256x32, waves: 8x1, stages: 4}
  - {block: 256x128x32, waves: 8x1, stages: 4}
  - {block: 192x128x32, waves: 12x1, stages: 5}
  - {block: 192x64x32, waves: 12x1, stages: 6}
