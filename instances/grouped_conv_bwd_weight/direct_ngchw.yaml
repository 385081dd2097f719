# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: nvidia}
fixed: {layout: NGCHW, atom: mma_16x8x16}
sweep: {dtype: [fp16, bf16]}
rows: [nvidia_weight_direct]
---
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: nvidia}
fixed: {layout: NGCHW, stages: 2}
sweep: {dtype: [fp16, bf16, fp32]}
rows: [nvidia_weight_depthwise]
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: amd, wave_size: 64}
fixed: {layout: NGCHW, atom: mfma_16x16x16, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 32, tile_cells: 128, blocks_per_unit: 1}
---
op: grouped_conv_bwd_weight
kernel: direct
needs: {vendor: amd, wave_size: 32}
fixed: {layout: NGCHW, pipeline: prefetch, stages: 1}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16x16, strip: 4, waves: 8, slab_channels: 32, tile_cells: 128, blocks_per_unit: 1}
---
op: grouped_conv_bwd_weight
kernel: depthwise
needs: {vendor: amd}
fixed: {layout: NGCHW, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16, fp32]}
rows:
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 64, blocks_per_unit: 2}
