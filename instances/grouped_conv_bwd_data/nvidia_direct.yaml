# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows: [nvidia_direct_16_bit]
---
# Wide groups and large filters.
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, pipeline: async, stages: 2, weights: shared}
sweep: {dtype: [fp16, bf16]}
rows: [nvidia_direct_wide_groups]
---
# Stems.
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, pipeline: async, stages: 2, weights: shared, folded: true}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 8, strip: 7, waves: 4, slab_channels: 16, tile_cells: 448, blocks_per_unit: 1}
  - {wave_channels: 8, strip: 4, waves: 8, slab_channels: 16, tile_cells: 512, blocks_per_unit: 1}
  - {wave_channels: 8, strip: 4, waves: 4, slab_channels: 16, tile_cells: 256, blocks_per_unit: 2}
---
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x8_tf32, pipeline: async, stages: 2}
sweep: {dtype: [tf32]}
rows: [nvidia_direct_tf32]
