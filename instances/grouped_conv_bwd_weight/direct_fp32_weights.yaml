# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: nvidia}
fixed: {fp32_weights: true, atom: mma_16x8x16}
sweep: {dtype: [bf16]}
rows: [nvidia_weight_direct]
---
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: nvidia}
fixed: {fp32_weights: true, stages: 2}
sweep: {dtype: [bf16]}
rows: [nvidia_weight_depthwise]
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: amd, wave_size: 64}
fixed: {fp32_weights: true, atom: mfma_16x16x16, pipeline: prefetch, stages: 1}
sweep: {dtype: [bf16]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 32, tile_cells: 128, blocks_per_unit: 1}
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: amd, wave_size: 32}
fixed: {fp32_weights: true, pipeline: prefetch, stages: 1}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [bf16]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 32, tile_cells: 128, blocks_per_unit: 1}
---
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: amd}
fixed: {fp32_weights: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [bf16]}
rows:
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 64, blocks_per_unit: 2}
