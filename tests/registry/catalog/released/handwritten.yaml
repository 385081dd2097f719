op: grouped_conv_bwd_data_tile
kernel: implicit_gemm
targets: [gfx90a, gfx942]
fixed:
  atom: mfma_16x16x16
  pipeline: double_buffer
  stages: 2
  a_vector: 8
  b_vector: 8
  c_vector: 8
  a_pack: 8
  b_pack: 8
sweep: {dtype: [fp16, bf16], merged_groups: [3, 6]}
rows:
  - &tile {block: 128x64x32, waves: 2x2}
  - {<<: *tile, block: 64x64x64}
---
op: gemm
kernel: hopper
targets: [sm_90]
fixed: {dtype: fp16, layout: mk_nk, block: 128x256x64, waves: 8x1, stages: 3}
retired: true
