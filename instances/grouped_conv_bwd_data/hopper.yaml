# yaml-language-server: $schema=../../schemas/family.schema.json
# Dense layers. A layer has few tiles per compute unit, so the tile that divides it evenly wins.
op: grouped_conv_bwd_data
kernel: hopper
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16]}
rows: [hopper_dense]
---
# Few channels in the result, as in wide groups: loading each tap's rows would bound them.
op: grouped_conv_bwd_data
kernel: hopper
needs: {atom: wgmma_64xNx16}
fixed: {halo: true, waves: 4x1, teams: 2}
sweep: {dtype: [fp16, bf16]}
rows: [hopper_few_channels]
---
op: grouped_conv_bwd_data
kernel: hopper
needs: {atom: wgmma_64xNx8_tf32}
fixed: {dtype: tf32, atom: wgmma_64xNx8_tf32}
rows: [hopper_tf32]
---
op: grouped_conv_bwd_data
kernel: hopper
needs: {atom: wgmma_64xNx8_tf32}
fixed: {dtype: tf32, atom: wgmma_64xNx8_tf32, halo: true, waves: 4x1, teams: 2}
rows:
  - {block: 256x64x32, stages: 8}
  - {block: 256x48x32, stages: 10}
