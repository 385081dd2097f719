# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  fp8_tiles:
    - {block: 256x32, waves: 8x1, max_head: 128, blocks_per_unit: 1, resident: registers, atom: mfma_32x32x16_f8}
    - {block: 128x128, waves: 4x1, max_head: 128, blocks_per_unit: 1, resident: registers, atom: mfma_32x32x16_f8}
    - {block: 128x64, waves: 4x1, max_head: 128, blocks_per_unit: 2, resident: registers, atom: mfma_32x32x16_f8}
    - {block: 128x32, waves: 4x1, max_head: 256, blocks_per_unit: 1, resident: registers, atom: mfma_32x32x16_f8}
    - {block: 64x64, waves: 4x1, max_head: 128, blocks_per_unit: 2, resident: registers}
    - {block: 32x64, waves: 2x1, max_head: 128, blocks_per_unit: 2, resident: registers}
    - {block: 16x64, waves: 1x1, max_head: 128, blocks_per_unit: 2, resident: registers}
    - {block: 64x32, waves: 4x1, max_head: 256, blocks_per_unit: 1, padding: psskddv}
---
# fp8 in the flavour of gfx942.
op: fmha_fwd
kernel: tiled
needs: {fp8: fp8_fnuz}
fixed: {dtype: fp8_fnuz, atom: mfma_16x16x32_f8, padding: pssk, pipeline: prefetch, stages: 1}
rows: [fp8_tiles]
---
# fp8 in OCP's flavour.
op: fmha_fwd
kernel: tiled
needs: {atom: mfma_32x32x16_f8, fp8: fp8}
fixed: {dtype: fp8, atom: mfma_16x16x32_f8, padding: pssk, pipeline: prefetch, stages: 1}
rows: [fp8_tiles]
---
# fp8, which this target widens to fp16.
op: fmha_fwd
kernel: tiled
needs: {vendor: amd, wave_size: 64, without_atom: mfma_16x16x32_f8}
fixed: {dtype: fp8, atom: mfma_16x16x16, padding: pssk, pipeline: prefetch, stages: 1}
rows:
  - {block: 128x64, waves: 4x1, max_head: 128, blocks_per_unit: 1, resident: registers, atom: mfma_32x32x8}
  - {block: 64x16, waves: 4x1, max_head: 256, blocks_per_unit: 1, padding: psskddv}
