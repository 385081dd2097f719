# yaml-language-server: $schema=../../schemas/family.schema.json
# Dense layers and wide groups, on wgmma.
op: grouped_conv_bwd_data
kernel: implicit_gemm
needs: {atom: wgmma_64xNx16}
fixed: {atom: wgmma_64xNx16, pipeline: async, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 256x128x64, waves: 8x1, stages: 4}
  - {block: 128x128x64, waves: 8x1, stages: 3, blocks_per_unit: 2}
  - {block: 128x128x64, waves: 4x1, stages: 3, blocks_per_unit: 2}
  - {block: 128x160x64, waves: 8x1, stages: 3, blocks_per_unit: 2}
  - {block: 256x160x64, waves: 8x1, stages: 4}
  - {block: 128x64x64, waves: 4x1, stages: 3, blocks_per_unit: 3}
  - {block: 256x64x32, waves: 8x1, stages: 5, blocks_per_unit: 2}
  - {block: 128x48x64, waves: 4x1, stages: 3, blocks_per_unit: 3}
  - {block: 128x128x64, waves: 8x1, stages: 3, blocks_per_unit: 2, pointwise: true}
  - {block: 128x64x64, waves: 4x1, stages: 3, blocks_per_unit: 3, pointwise: true}
