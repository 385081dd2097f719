# yaml-language-server: $schema=../../schemas/family.schema.json
# PyTorch asks for tf32 in every fp32 convolution. The depthwise kernels compute it in fp32.
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: nvidia}
fixed: {pipeline: async, stages: 2}
sweep: {dtype: [tf32]}
rows:
  - {thread_channels: 2, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 2}
  - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 16, tile_cells: 448, blocks_per_unit: 3}
  - {thread_channels: 1, patch: 7x7, waves: 4, slab_channels: 16, tile_cells: 392, blocks_per_unit: 3}
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, blocks_per_unit: 2}
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {atom: mfma_16x16x4}
fixed: {atom: mfma_16x16x4, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp32]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 64, blocks_per_unit: 1}
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {atom: mfma_16x16x4}
fixed: {atom: mfma_16x16x4, layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp32]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 64, blocks_per_unit: 1}
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {atom: mfma_16x16x8_xf32}
fixed: {atom: mfma_16x16x8_xf32, pipeline: prefetch, stages: 1}
sweep: {dtype: [tf32]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 64, blocks_per_unit: 1}
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {atom: mfma_16x16x8_xf32}
fixed: {atom: mfma_16x16x8_xf32, layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [tf32]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 64, blocks_per_unit: 1}
---
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {atom: mfma_16x16x8_xf32}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [tf32]}
rows: [amd_depthwise_channels_first]
