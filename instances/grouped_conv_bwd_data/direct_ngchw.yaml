# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: nvidia}
fixed: {layout: NGCHW, atom: mma_16x8x16, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 8, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 128, tile_cells: 128, stages: 3, blocks_per_unit: 1}
  - {wave_channels: 8, strip: 4, waves: 8, slab_channels: 16, tile_cells: 512, stages: 2, blocks_per_unit: 1, weights: shared, folded: true}
---
op: grouped_conv_bwd_data
kernel: depthwise
needs: {vendor: nvidia}
fixed: {layout: NGCHW, stages: 2, epilogue: direct}
sweep: {dtype: [fp16, bf16, fp32]}
rows: [nvidia_depthwise_ngchw]
---
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: amd, wave_size: 64}
fixed: {layout: NGCHW, atom: mfma_16x16x16, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 1}
---
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: amd, wave_size: 32}
fixed: {layout: NGCHW, pipeline: prefetch, stages: 1}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 1}
---
op: grouped_conv_bwd_data
kernel: depthwise
needs: {vendor: amd}
fixed: {layout: NGCHW, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {dtype: [fp16, bf16, fp32]}
rows:
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 64, blocks_per_unit: 2}
