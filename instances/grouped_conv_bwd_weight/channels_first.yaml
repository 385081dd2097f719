# yaml-language-server: $schema=../../schemas/family.schema.json
# Depthwise layers, narrow groups and stems in NCHW, without transposed copies.
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: nvidia}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16, fp32, tf32]}
rows: [nvidia_depthwise_channels_first]
---
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: amd}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16, fp32]}
rows: [amd_depthwise_channels_first]
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: nvidia}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1, atom: mma_16x8x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16x16, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, blocks_per_unit: 1}
  - {wave_channels: 16x16, strip: 7, waves: 4, slab_channels: 32, tile_cells: 224, blocks_per_unit: 2}
  - {wave_channels: 16x16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 112, blocks_per_unit: 2}
  - {wave_channels: 32x16, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, blocks_per_unit: 1}
  - {wave_channels: 16x24, strip: 7, waves: 6, slab_channels: 72, tile_cells: 112, blocks_per_unit: 1}
  - {wave_channels: 32x16, strip: 8, waves: 4, slab_channels: 128, tile_cells: 256, blocks_per_unit: 2, folded: true}
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: nvidia}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1, atom: mma_16x8x8_tf32}
sweep: {dtype: [tf32]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 128, blocks_per_unit: 2}
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 64, tile_cells: 256, blocks_per_unit: 1, folded: true}
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: amd, wave_size: 64}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1, atom: mfma_16x16x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 32, tile_cells: 128, blocks_per_unit: 1}
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 64, tile_cells: 256, blocks_per_unit: 1, folded: true}
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: amd, wave_size: 32}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 32, tile_cells: 128, blocks_per_unit: 1}
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 64, tile_cells: 256, blocks_per_unit: 1, folded: true}
