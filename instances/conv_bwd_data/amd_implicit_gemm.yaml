# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_data
kernel: implicit_gemm
targets: [gfx90a, gfx942, gfx950]
fixed: {a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {atom: mfma_32x32x8, block: 128x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8}
  - {atom: mfma_16x16x16, block: 64x16x32, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing}
