# yaml-language-server: $schema=../../schemas/family.schema.json
# wgmma behind cp.async.
op: grouped_gemm
kernel: tiled
needs: {atom: wgmma_64xNx16}
fixed: {atom: wgmma_64xNx16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4, blocks_per_unit: 1}
  - {block: 128x128x64, waves: 8x1, stages: 3, blocks_per_unit: 2}
  - {block: 128x128x64, waves: 8x1, stages: 3, blocks_per_unit: 2, persistent: true}
  - {block: 64x128x64, waves: 4x1, stages: 4, blocks_per_unit: 2}
