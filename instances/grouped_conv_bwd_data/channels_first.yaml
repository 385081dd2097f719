# yaml-language-server: $schema=../../schemas/family.schema.json
# Depthwise layers, narrow groups and stems in NCHW, without transposed copies.
op: grouped_conv_bwd_data
kernel: depthwise
needs: {vendor: nvidia}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16, fp32, tf32]}
rows: [nvidia_depthwise_channels_first]
---
op: grouped_conv_bwd_data
kernel: depthwise
needs: {vendor: amd}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16, fp32]}
rows: [amd_depthwise_channels_first]
---
# Large filters.
op: grouped_conv_bwd_data
kernel: depthwise
needs: {vendor: nvidia}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16, fp32, tf32]}
rows:
  - {thread_channels: 2, patch: 2x14, waves: 8, slab_channels: 16, tile_cells: 896, blocks_per_unit: 1, weights: shared}
---
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: nvidia}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1, atom: mma_16x8x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - direct_channels_first
  - nvidia_direct_channels_first
  - {wave_channels: 8, strip: 4, waves: 8, slab_channels: 16, tile_cells: 512, blocks_per_unit: 1, weights: shared, folded: true}
---
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: nvidia}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1, atom: mma_16x8x8_tf32}
sweep: {dtype: [tf32]}
rows:
  - nvidia_direct_tf32
  - {wave_channels: 8, strip: 4, waves: 8, slab_channels: 16, tile_cells: 512, blocks_per_unit: 1, weights: shared, folded: true}
---
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: amd, wave_size: 64}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1, atom: mfma_16x16x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - direct_channels_first
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 16, tile_cells: 128, blocks_per_unit: 1, weights: shared, folded: true}
---
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: amd, wave_size: 32}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - direct_channels_first
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 16, tile_cells: 128, blocks_per_unit: 1, weights: shared, folded: true}
