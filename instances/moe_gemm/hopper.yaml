# yaml-language-server: $schema=../../schemas/family.schema.json
op: moe_gemm
kernel: hopper
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn]}
rows:
  # One tile holds all rows of an expert that has about 128.
  - {block: 192x128x64, waves: 12x1, stages: 5, cluster: 1x2}
  - {block: 192x128x64, waves: 4x1, stages: 5, teams: 2}
  # Many rows.
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2, cluster: 1x2}
  # Few rows: what counts is keeping loads of B in flight on every unit.
  - {block: 64x128x64, waves: 4x1, stages: 8, teams: 2}
---
op: moe_gemm
kernel: hopper
needs: {atom: wgmma_64xNx32}
fixed: {dtype: fp8, layout: mk_nk, atom: wgmma_64xNx32}
rows:
  - {block: 192x128x128, waves: 12x1, stages: 5, cluster: 1x2}
  - {block: 192x128x64, waves: 12x1, stages: 10, cluster: 1x2}
  - {block: 64x128x128, waves: 4x1, stages: 8}
  # Many rows. A gated tile spans one block of 128 columns of scales in either half.
  - {block: 128x256x128, waves: 8x1, stages: 4}
  - {block: 128x128x128, waves: 8x1, stages: 6, cluster: 1x2}
  - {block: 64x128x64, waves: 4x1, stages: 16}  # Few rows, and a shorter K.
---
op: moe_gemm
kernel: hopper
needs: {atom: wgmma_64xNx32}
fixed: {dtype: int8, layout: mk_nk, atom: wgmma_64xNx32}
rows:
  - {block: 192x128x128, waves: 12x1, stages: 5, cluster: 1x2}
  - {block: 128x256x128, waves: 8x1, stages: 4}
  - {block: 128x128x128, waves: 4x1, stages: 6, teams: 2, cluster: 1x2}
  - {block: 64x128x128, waves: 4x1, stages: 8, teams: 2}
