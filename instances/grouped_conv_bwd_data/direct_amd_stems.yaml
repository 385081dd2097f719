# yaml-language-server: $schema=../../schemas/family.schema.json
# Stems.
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16, pipeline: prefetch, stages: 1, weights: shared, folded: true}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 16, tile_cells: 128, blocks_per_unit: 1}
---
# Stems.
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: amd, wave_size: 32}
fixed: {pipeline: prefetch, stages: 1, weights: shared, folded: true}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 16, tile_cells: 128, blocks_per_unit: 1}
---
# Large depthwise filters.
op: grouped_conv_bwd_data
kernel: depthwise
needs: {vendor: amd}
fixed: {pipeline: prefetch, stages: 1, epilogue: direct, weights: shared}
sweep: {dtype: [fp16, bf16, fp32]}
rows:
  - {thread_channels: 2, patch: 1x14, waves: 4, slab_channels: 8, tile_cells: 448, blocks_per_unit: 1}
