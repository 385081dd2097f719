# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_fwd
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows: [nvidia_direct_16_bit]
---
# Wide groups and large filters.
op: grouped_conv_fwd
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, pipeline: async, stages: 2, weights: shared}
sweep: {dtype: [fp16, bf16]}
rows: [nvidia_direct_wide_groups]
---
# Stems.
op: grouped_conv_fwd
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16, pipeline: double_buffer, stages: 2, folded: true}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 8, waves: 4, slab_channels: 128, tile_cells: 256, blocks_per_unit: 3}
  - {wave_channels: 32, strip: 8, waves: 4, slab_channels: 128, tile_cells: 512, blocks_per_unit: 2}
  - {wave_channels: 32, strip: 4, waves: 4, slab_channels: 128, tile_cells: 256, blocks_per_unit: 2, epilogue: direct}
---
op: grouped_conv_fwd
kernel: direct
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x8_tf32, pipeline: async, stages: 2}
sweep: {dtype: [tf32]}
rows: [nvidia_direct_tf32]
