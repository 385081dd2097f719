# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_fwd
kernel: depthwise
needs: {vendor: nvidia}
fixed: {pipeline: async, epilogue: direct}
sweep: {dtype: [fp16, bf16]}
rows: [nvidia_depthwise_16_bit]
---
# Large filters.
op: grouped_conv_fwd
kernel: depthwise
needs: {vendor: nvidia}
fixed: {pipeline: async, stages: 2, epilogue: direct, weights: shared}
sweep: {dtype: [fp16, bf16]}
rows: [nvidia_depthwise_large_filters]
---
# Odd channel counts, which no 4-byte copy can take.
op: grouped_conv_fwd
kernel: depthwise
needs: {vendor: nvidia}
fixed: {pipeline: double_buffer, stages: 2, epilogue: direct}
sweep: {dtype: [fp16, bf16]}
rows:
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, blocks_per_unit: 2}
---
op: grouped_conv_fwd
kernel: depthwise
needs: {vendor: nvidia}
fixed: {pipeline: async, stages: 2, epilogue: direct}
sweep: {dtype: [fp32]}
rows: [nvidia_depthwise_fp32]
