# yaml-language-server: $schema=../../schemas/family.schema.json
op: scaled_gemm
kernel: hopper
needs: {atom: wgmma_64xNx32}
fixed: {dtype: fp8, b_dtype: fp8, layout: mk_nk, atom: wgmma_64xNx32}
rows:
  - {block: 128x192x128, waves: 8x1, stages: 5}
  - {block: 128x192x128, waves: 8x1, stages: 5, cluster: 2x1}
  - {block: 128x256x128, waves: 8x1, stages: 4, cluster: 2x1}
  - {block: 128x128x128, waves: 8x1, stages: 6}
  - {block: 64x128x128, waves: 4x1, stages: 8}
  - {block: 64x32x128, waves: 4x1, stages: 16}
  # Shorter steps err less, and so admit a shorter K.
  - {block: 128x128x64, waves: 8x1, stages: 12}
  - {block: 128x192x64, waves: 8x1, stages: 10}
---
# bf8 holds gradients in training.
op: scaled_gemm
kernel: hopper
needs: {atom: wgmma_64xNx32}
fixed: {layout: mk_nk, atom: wgmma_64xNx32, block: 128x192x128, waves: 8x1, stages: 5}
rows:
  - {dtype: bf8, b_dtype: fp8}
  - {dtype: fp8, b_dtype: bf8}
  - {dtype: bf8, b_dtype: bf8}
