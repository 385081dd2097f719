# yaml-language-server: $schema=../../schemas/family.schema.json
# The tile for head size 128, with each kind of padding.
op: fmha_fwd
kernel: tiled
needs: {atom: wmma_16x16x16_gfx11}
fixed: {atom: wmma_16x16x16_gfx11}
sweep: {dtype: [fp16, bf16], padding: [npad, pssk, psskddv]}
rows:
  - {block: 64x32, waves: 4x1, max_head: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 3}
---
# More tiles.
op: fmha_fwd
kernel: tiled
needs: {atom: wmma_16x16x16_gfx11}
fixed: {atom: wmma_16x16x16_gfx11, padding: pssk, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x32, waves: 8x1, max_head: 128, blocks_per_unit: 2}
  - {block: 128x64, waves: 8x1, max_head: 128, blocks_per_unit: 2, resident: registers}
  - {block: 32x16, waves: 2x2, max_head: 128, blocks_per_unit: 4, resident: registers}
  - {block: 256x32, waves: 8x1, max_head: 64, blocks_per_unit: 2}
  - {block: 64x64, waves: 4x1, max_head: 64, blocks_per_unit: 4, resident: registers}
  - {block: 32x32, waves: 2x1, max_head: 64, blocks_per_unit: 6, resident: registers}
  - {block: 64x16, waves: 4x1, max_head: 256, blocks_per_unit: 2}
  - {block: 16x16, waves: 1x1, max_head: 128, blocks_per_unit: 8}  # Decoding.
  - {block: 32x16, waves: 2x2, max_head: 256, blocks_per_unit: 2, padding: psskddv}
---
# These tiles need RDNA's larger register file.
op: fmha_fwd
kernel: tiled
needs: {atom: wmma_16x16x16_gfx11, simd_registers: 1536}
fixed: {atom: wmma_16x16x16_gfx11, padding: pssk, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x32, waves: 8x1, max_head: 128, blocks_per_unit: 3, resident: registers}
  - {block: 64x32, waves: 4x1, max_head: 128, blocks_per_unit: 6, resident: registers}
  - {block: 32x16, waves: 2x2, max_head: 128, blocks_per_unit: 9, resident: registers}  # A tile from above, under a cap on its registers.
---
# fp8, which these targets widen to fp16.
op: fmha_fwd
kernel: tiled
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: fp8, atom: wmma_16x16x16_gfx11, padding: pssk, pipeline: prefetch, stages: 1}
rows:
  - {block: 128x32, waves: 8x1, max_head: 128, blocks_per_unit: 2}
  - {block: 32x16, waves: 2x2, max_head: 256, blocks_per_unit: 2, padding: psskddv}
