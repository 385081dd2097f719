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
---
# These transpose only their source.
op: grouped_conv_bwd_data
kernel: hopper
needs: {atom: wgmma_64xNx16}
fixed: {layout: NGCHW, planar_result: true}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
  - {block: 192x128x64, waves: 4x1, stages: 5, teams: 2}
  - {block: 256x64x64, waves: 4x1, stages: 5, teams: 2}
  - {block: 256x64x64, waves: 4x1, stages: 8, teams: 2, halo: true}
---
op: grouped_conv_bwd_data
kernel: hopper
needs: {atom: wgmma_64xNx8_tf32}
fixed: {layout: NGCHW, dtype: tf32, atom: wgmma_64xNx8_tf32}
sweep: {planar_result: [false, true]}
rows: [hopper_tf32]
---
op: grouped_conv_bwd_data
kernel: hopper
needs: {atom: wgmma_64xNx8_tf32}
fixed: {layout: NGCHW, dtype: tf32, atom: wgmma_64xNx8_tf32, halo: true, waves: 4x1, teams: 2}
sweep: {planar_result: [false, true]}
rows:
  - {block: 256x64x32, stages: 8}
---
# These transpose only the weights.
op: grouped_conv_bwd_data
kernel: hopper
needs: {atom: wgmma_64xNx16}
fixed: {layout: NGCHW, halo: true, planar_source: true, planar_result: true}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
  - {block: 128x160x64, waves: 4x1, stages: 6, teams: 2}
  - {block: 256x128x64, waves: 8x1, stages: 6}
---
op: grouped_conv_bwd_data
kernel: hopper
needs: {atom: wgmma_64xNx8_tf32}
fixed: {layout: NGCHW, dtype: tf32, atom: wgmma_64xNx8_tf32, halo: true, planar_source: true, planar_result: true}
rows:
  - {block: 128x256x32, waves: 8x1, stages: 4}
  - {block: 128x128x32, waves: 4x1, stages: 6, teams: 2}
  - {block: 256x64x32, waves: 4x1, stages: 8, teams: 2}
