# yaml-language-server: $schema=../../schemas/family.schema.json
# GEMM's tiles for large and for thin products.
op: contraction
kernel: hopper
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16], layout: [kk, kn, mk, mn]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4, cluster: 2x1}
  - {block: 128x192x64, waves: 4x1, stages: 5, teams: 2, cluster: 2x1}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
  - {block: 64x64x64, waves: 4x1, stages: 12}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2, c_vector: 1}
