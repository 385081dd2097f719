# yaml-language-server: $schema=../../schemas/family.schema.json
# 16-bit types.
op: fmha_bwd
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, padding: pssk, dq: atomic, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x32, waves: 4x1, max_head: 64, blocks_per_unit: 1, resident: registers, atom: mfma_32x32x8}
  - {block: 128x64, waves: 8x1, max_head: 64, blocks_per_unit: 1, resident: registers}
  - {block: 128x16, waves: 4x1, max_head: 96, blocks_per_unit: 1, resident: registers}
  - {block: 64x64, waves: 4x1, max_head: 128, blocks_per_unit: 1, resident: registers, dq: separate}
  - {block: 64x32, waves: 4x1, max_head: 128, blocks_per_unit: 1, resident: registers}
  - {block: 64x32, waves: 4x1, max_head: 128, blocks_per_unit: 1, resident: registers, padding: npad}
  - {block: 64x16, waves: 4x1, max_head: 192, blocks_per_unit: 1, resident: registers}
  - {block: 32x32, waves: 2x1, max_head: 128, blocks_per_unit: 2, resident: registers}
  - {block: 128x32, waves: 4x1, max_head: 64, blocks_per_unit: 1, resident: registers, atom: mfma_32x32x8, dq: separate}
---
# Any head size and alignment.
op: fmha_bwd
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, padding: psskddv}
sweep: {dtype: [fp16, bf16], dq: [atomic, separate]}
rows:
  - {block: 32x16, waves: 2x2, max_head: 256, pipeline: prefetch, stages: 1, blocks_per_unit: 1, resident: registers}
---
# 16-bit types, on the instructions of twice the depth.
op: fmha_bwd
kernel: tiled
needs: {atom: mfma_32x32x16}
fixed: {atom: mfma_32x32x16, padding: pssk, pipeline: double_buffer, stages: 2, max_head: 128}
sweep: {dtype: [fp16, bf16], dq: [atomic, separate]}
rows:
  - {block: 128x32, waves: 4x1, blocks_per_unit: 1, resident: registers}
  - {block: 128x32, waves: 8x1, blocks_per_unit: 1, resident: registers, atom: mfma_16x16x32}
---
# fp32.
op: fmha_bwd
kernel: tiled
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: fp32, atom: mfma_16x16x4, padding: pssk, dq: atomic, pipeline: prefetch, stages: 1}
rows:
  - {block: 128x32, waves: 4x1, max_head: 32, blocks_per_unit: 1, resident: registers, atom: mfma_32x32x2}
  - {block: 128x16, waves: 4x1, max_head: 48, blocks_per_unit: 1, resident: registers}
  - {block: 64x64, waves: 4x1, max_head: 32, blocks_per_unit: 1, resident: registers}
  - {block: 64x32, waves: 4x1, max_head: 64, blocks_per_unit: 1, resident: registers}
  - {block: 64x16, waves: 4x1, max_head: 96, blocks_per_unit: 1, resident: registers, dq: separate}
  - {block: 32x32, waves: 2x2, max_head: 128, blocks_per_unit: 1, resident: registers}
  - {block: 32x16, waves: 2x1, max_head: 128, blocks_per_unit: 1, resident: registers, dq: separate}
  - {block: 16x16, waves: 1x4, max_head: 256, blocks_per_unit: 1, resident: registers, padding: psskddv, dq: separate}
