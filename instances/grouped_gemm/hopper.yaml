# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_gemm
kernel: hopper
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x256x64, waves: 8x1, stages: 4, cluster: 2x1}  # Groups with many rows.
  - {block: 192x128x64, waves: 4x1, stages: 5, teams: 2}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
  - {block: 64x128x64, waves: 4x1, stages: 8, teams: 2}  # Groups with few rows.
---
op: grouped_gemm
kernel: hopper
needs: {atom: wgmma_64xNx32}
fixed: {layout: mk_nk, atom: wgmma_64xNx32}
sweep: {dtype: [fp8, int8]}
rows:
  - {block: 128x192x128, waves: 8x1, stages: 5}
  - {block: 64x128x128, waves: 4x1, stages: 8}
