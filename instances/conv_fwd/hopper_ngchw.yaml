# yaml-language-server: $schema=../../schemas/family.schema.json
# MIOpen's NCHW: some tiles of the Hopper schedule, run between transpositions.
op: grouped_conv_fwd
kernel: hopper
targets: [sm_90a]
fixed: {layout: NGCHW}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 256x128x64, waves: 8x1, stages: 4}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
  - {block: 256x64x64, waves: 4x1, stages: 5, teams: 2}
---
op: grouped_conv_fwd
kernel: hopper
targets: [sm_90a]
fixed: {layout: NGCHW, halo: true, waves: 4x1, teams: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x64x64, stages: 8}
