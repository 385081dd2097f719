# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_fwd
kernel: hopper
targets: [sm_90a]
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x256x64, waves: 8x1, stages: 4, cluster: 2x1}
  - {block: 256x128x64, waves: 8x1, stages: 4}
  - {block: 256x128x64, waves: 8x1, stages: 4, cluster: 2x1}
  - {block: 192x256x64, waves: 4x2, stages: 3}
  - {block: 192x256x32, waves: 4x2, stages: 7, cluster: 2x1}
  - {block: 192x128x64, waves: 12x1, stages: 5}
  - {block: 192x128x64, waves: 4x1, stages: 5, teams: 2}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2, cluster: 2x1}
  - {block: 64x256x64, waves: 4x1, stages: 5, teams: 2, cluster: 2x1}
  - {block: 128x160x64, waves: 8x1, stages: 5}
  - {block: 128x160x64, waves: 8x1, stages: 5, cluster: 2x1}
  - {block: 256x160x64, waves: 8x1, stages: 4}
  - {block: 256x64x64, waves: 4x1, stages: 5, teams: 2}
  - {block: 128x80x64, waves: 4x1, stages: 8, teams: 2}
  - {block: 256x64x64, waves: 4x1, stages: 8, teams: 2, halo: true}
  - {block: 384x64x64, waves: 4x1, stages: 6, teams: 2, halo: true}
  - {block: 512x64x64, waves: 8x1, stages: 6, halo: true}
  - {block: 256x128x64, waves: 8x1, stages: 5, halo: true}
  - {block: 128x128x64, waves: 4x1, stages: 7, teams: 2, halo: true}
  - {block: 256x48x64, waves: 4x1, stages: 10, teams: 2, halo: true}
  - {block: 256x32x32, waves: 4x1, stages: 12, teams: 2, halo: true}
  - {block: 128x256x64, waves: 8x1, stages: 4, halo: true}
