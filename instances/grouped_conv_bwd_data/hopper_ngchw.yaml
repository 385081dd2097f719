# yaml-language-server: $schema=../../schemas/family.schema.json
# MIOpen's NCHW: some tiles of the Hopper schedule, run between transpositions.
op: grouped_conv_bwd_data
kernel: hopper
needs: {atom: wgmma_64xNx16}
fixed: {layout: NGCHW}
sweep: {dtype: [fp16, bf16]}
rows: [hopper_ngchw]
---
op: grouped_conv_bwd_data
kernel: hopper
needs: {atom: wgmma_64xNx16}
fixed: {layout: NGCHW, halo: true, waves: 4x1, teams: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x64x64, stages: 8}
