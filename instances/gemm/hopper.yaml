# yaml-language-server: $schema=../../schemas/family.schema.json
op: gemm
kernel: hopper
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 128x256x64, waves: 8x1, stages: 4, cluster: 2x1}
  - {block: 256x128x64, waves: 8x1, stages: 4, cluster: 2x1}
  - {block: 128x192x64, waves: 4x1, stages: 5, teams: 2, cluster: 2x1}
  - {block: 192x128x64, waves: 4x1, stages: 5, teams: 2}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
  # About one tile per compute unit: the one that divides the problem evenly wins.
  - {block: 192x192x64, waves: 12x1, stages: 4}
  - {block: 128x160x64, waves: 8x1, stages: 5}
  - {block: 192x96x64, waves: 12x1, stages: 5}
  - {block: 128x64x64, waves: 8x1, stages: 8}
  # Few rows: what counts is keeping loads of B in flight on every unit.
  - {block: 64x128x64, waves: 4x1, stages: 8}
  - {block: 64x112x64, waves: 4x1, stages: 9}
  - {block: 64x64x64, waves: 4x1, stages: 12}
  - {block: 64x32x64, waves: 4x1, stages: 16}
  # Rows of C with any length and alignment.
  - {block: 128x192x64, waves: 4x1, stages: 5, teams: 2, cluster: 2x1, c_vector: 1}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2, c_vector: 1}
  - {block: 64x128x64, waves: 4x1, stages: 8, c_vector: 1}
---
op: gemm
kernel: hopper
needs: {atom: wgmma_64xNx32}
fixed: {layout: mk_nk, atom: wgmma_64xNx32}
sweep: {dtype: [fp8, bf8]}
rows:
  - {block: 128x192x128, waves: 8x1, stages: 5}
  - {block: 128x192x128, waves: 8x1, stages: 5, cluster: 2x1}
  - {block: 128x256x128, waves: 8x1, stages: 4, cluster: 2x1}
  - {block: 128x128x128, waves: 8x1, stages: 6}
  - {block: 64x112x128, waves: 4x1, stages: 9}
  - {block: 64x32x128, waves: 4x1, stages: 16}
  # Shorter steps err less, and so admit a shorter K.
  - {block: 192x128x64, waves: 12x1, stages: 8, cluster: 2x1}
  - {block: 128x192x64, waves: 8x1, stages: 10}
---
op: gemm
kernel: hopper
needs: {atom: wgmma_64xNx32}
fixed: {dtype: int8, layout: mk_nk, atom: wgmma_64xNx32}
rows:
  - {block: 128x192x128, waves: 4x1, stages: 5, teams: 2, cluster: 2x1}
  - {block: 128x256x128, waves: 8x1, stages: 4, cluster: 2x1}
  - {block: 128x128x128, waves: 4x1, stages: 6, teams: 2}
  - {block: 64x128x128, waves: 4x1, stages: 8}
  - {block: 64x32x128, waves: 4x1, stages: 16}
---
op: gemm
kernel: hopper
needs: {atom: wgmma_64xNx8_tf32}
fixed: {dtype: tf32, atom: wgmma_64xNx8_tf32}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x256x32, waves: 8x1, stages: 4}
  - {block: 128x256x32, waves: 8x1, stages: 4, cluster: 2x1}
  - {block: 128x128x32, waves: 8x1, stages: 6}
  - {block: 128x64x32, waves: 8x1, stages: 8}
  - {block: 64x64x32, waves: 4x1, stages: 12}
  - {block: 128x128x32, waves: 8x1, stages: 6, c_vector: 1}
---
# A K that is too short for the coarse sums of fp8. Copies in bf16 are then small beside C.
op: gemm
kernel: hopper
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4, cluster: 2x1}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
