# yaml-language-server: $schema=../../schemas/family.schema.json
# In each of these tiles every thread has a part of K and of V to copy. Otherwise some waves would
# skip their copies by a branch, which keeps those apart from the matrix instructions.
row_lists:
  interleaved_attention:
    - {block: 256x64, waves: 8x1, max_head: 128, blocks_per_unit: 1}
    - {block: 128x64, waves: 4x1, max_head: 128, blocks_per_unit: 2}
    - {block: 128x32, waves: 4x1, max_head: 128, blocks_per_unit: 2}
---
op: fmha_fwd
kernel: tiled
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16}
fixed: {scheduler: interleaved, dtype: bf16, atom: mfma_32x32x8, padding: pssk, pipeline: prefetch, stages: 1, resident: registers}
rows: [interleaved_attention]
---
# On gfx90a, each fp16 instruction takes a branch for subnormal numbers, so nothing could lie
# between them.
op: fmha_fwd
kernel: tiled
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16, not_on: [gfx90a]}
fixed: {scheduler: interleaved, dtype: fp16, atom: mfma_32x32x8, padding: pssk, pipeline: prefetch, stages: 1, resident: registers}
rows: [interleaved_attention]
---
op: fmha_fwd
kernel: tiled
needs: {atom: mfma_32x32x16}
fixed: {scheduler: interleaved, atom: mfma_32x32x16, padding: pssk, pipeline: prefetch, stages: 1, resident: registers}
sweep: {dtype: [fp16, bf16]}
rows: [interleaved_attention]
---
op: fmha_fwd
kernel: tiled
needs: {atom: wmma_16x16x16_gfx11}
fixed: {scheduler: interleaved, atom: wmma_16x16x16_gfx11, padding: pssk, pipeline: prefetch, stages: 1, resident: registers}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 64x16, waves: 4x1, max_head: 128, blocks_per_unit: 4}
  - {block: 128x64, waves: 8x1, max_head: 64, blocks_per_unit: 2}
---
# In bf16, this tile would spill.
op: fmha_fwd
kernel: tiled
needs: {atom: wmma_16x16x16_gfx11}
fixed: {scheduler: interleaved, dtype: fp16, atom: wmma_16x16x16_gfx11, padding: pssk, pipeline: prefetch, stages: 1, resident: registers}
rows:
  - {block: 128x32, waves: 8x1, max_head: 128, blocks_per_unit: 2}
---
op: fmha_fwd
kernel: tiled
needs: {atom: wmma_16x16x16_gfx12}
fixed: {scheduler: interleaved, atom: wmma_16x16x16_gfx12, padding: pssk, pipeline: prefetch, stages: 1, resident: registers}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x64, waves: 8x1, max_head: 128, blocks_per_unit: 3}
  - {block: 128x32, waves: 8x1, max_head: 128, blocks_per_unit: 3}
