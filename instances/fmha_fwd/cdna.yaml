# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types.
op: fmha_fwd
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_32x32x8, padding: pssk, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x32, waves: 8x1, max_head: 96, blocks_per_unit: 1, resident: registers}
  - {block: 128x64, waves: 4x1, max_head: 128, blocks_per_unit: 1, resident: registers}
  - {block: 128x64, waves: 4x1, max_head: 128, blocks_per_unit: 1, resident: registers, padding: npad}
  - {block: 128x32, waves: 4x1, max_head: 96, blocks_per_unit: 2, resident: registers}
  - {block: 128x128, waves: 4x1, max_head: 64, blocks_per_unit: 1, resident: registers}
  - {block: 64x64, waves: 2x1, max_head: 64, blocks_per_unit: 3, resident: registers}
  - {block: 64x32, waves: 4x1, max_head: 256, blocks_per_unit: 1, resident: registers, atom: mfma_16x16x16}
  - {block: 32x32, waves: 2x1, max_head: 128, blocks_per_unit: 3, resident: registers, atom: mfma_16x16x16}
  - {block: 16x32, waves: 1x1, max_head: 128, blocks_per_unit: 3, resident: registers, atom: mfma_16x16x16}  # Decoding.
  - {block: 128x32, waves: 4x1, max_head: 128, blocks_per_unit: 1, resident: registers, padding: psskddv}
  - {block: 64x16, waves: 4x1, max_head: 256, blocks_per_unit: 1, padding: psskddv, atom: mfma_16x16x16}
---
# 16-bit types, on the instructions of twice the depth.
op: fmha_fwd
kernel: tiled
needs: {atom: mfma_32x32x16}
fixed: {atom: mfma_32x32x16, padding: pssk}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x64, waves: 8x1, max_head: 128, pipeline: double_buffer, stages: 2, blocks_per_unit: 1, resident: registers}
  - {block: 128x64, waves: 4x1, max_head: 128, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, resident: registers}
  - {block: 128x64, waves: 4x1, max_head: 256, pipeline: prefetch, stages: 1, blocks_per_unit: 1, resident: registers}
  - {block: 16x64, waves: 1x1, max_head: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 4, resident: registers, atom: mfma_16x16x32}
---
# fp32.
op: fmha_fwd
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: fp32, atom: mfma_16x16x4, padding: pssk, pipeline: prefetch, stages: 1}
rows:
  - {block: 128x64, waves: 4x1, max_head: 64, blocks_per_unit: 1, resident: registers, atom: mfma_32x32x2}
  - {block: 128x32, waves: 4x1, max_head: 96, blocks_per_unit: 1, resident: registers, atom: mfma_32x32x2}
  - {block: 128x16, waves: 4x1, max_head: 64, blocks_per_unit: 1, resident: registers}
  - {block: 64x64, waves: 4x1, max_head: 64, blocks_per_unit: 1, resident: registers}
  - {block: 64x32, waves: 4x1, max_head: 128, blocks_per_unit: 1, resident: registers}
  - {block: 64x16, waves: 4x1, max_head: 192, blocks_per_unit: 1, resident: registers}
  - {block: 16x32, waves: 1x1, max_head: 128, blocks_per_unit: 1, resident: registers}
  - {block: 32x16, waves: 2x2, max_head: 256, blocks_per_unit: 1, resident: registers, padding: psskddv}
