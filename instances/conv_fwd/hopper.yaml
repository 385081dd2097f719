# yaml-language-server: $schema=../../schemas/family.schema.json
# Dense layers. A layer has few tiles per compute unit, so the tile that divides it evenly wins.
op: grouped_conv_fwd
kernel: hopper
targets: [sm_90a]
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x256x64, waves: 8x1, stages: 4, cluster: 2x1}
  - {block: 256x128x64, waves: 8x1, stages: 4}
  - {block: 192x256x64, waves: 4x2, stages: 3}
  - {block: 192x128x64, waves: 4x1, stages: 5, teams: 2}
  - {block: 128x192x64, waves: 4x1, stages: 5, teams: 2, cluster: 2x1}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2, cluster: 2x1}
  - {block: 256x160x64, waves: 8x1, stages: 4}
  - {block: 128x160x64, waves: 8x1, stages: 5}
  - {block: 256x64x64, waves: 4x1, stages: 5, teams: 2}
  - {block: 128x64x64, waves: 4x1, stages: 8, teams: 2}
---
# Few channels in the result, as in wide groups: loading each tap's rows would bound them.
op: grouped_conv_fwd
kernel: hopper
targets: [sm_90a]
fixed: {halo: true, waves: 4x1, teams: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x128x64, stages: 7}
  - {block: 256x80x64, stages: 8}
  - {block: 256x64x64, stages: 8}
  - {block: 256x64x32, stages: 12}  # Wide images, whose halo is long.
  - {block: 256x48x64, stages: 10}
  - {block: 256x32x32, stages: 12}
