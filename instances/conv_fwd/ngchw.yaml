# yaml-language-server: $schema=../../schemas/family.schema.json
# MIOpen's NCHW: some of the direct, depthwise and Hopper kernels, run between transpositions.
op: grouped_conv_fwd
kernel: direct
targets: [sm_80]
fixed: {layout: NGCHW, atom: mma_16x8x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 8, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, pipeline: async, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 224, pipeline: async, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 128, tile_cells: 128, pipeline: async, stages: 2, blocks_per_unit: 2}
  - {wave_channels: 24, strip: 7, waves: 3, slab_channels: 72, tile_cells: 112, pipeline: async, stages: 2, blocks_per_unit: 2}
  # Wide groups and large filters.
  - {wave_channels: 32, strip: 4, waves: 8, slab_channels: 128, tile_cells: 256, pipeline: async, stages: 2, blocks_per_unit: 1, weights: shared}
  # Stems.
  - {wave_channels: 16, strip: 8, waves: 4, slab_channels: 128, tile_cells: 256, pipeline: double_buffer, stages: 2, blocks_per_unit: 3, folded: true}
---
op: grouped_conv_fwd
kernel: direct
targets: [sm_80]
fixed: {layout: NGCHW, atom: mma_16x8x8_tf32}
sweep: {dtype: [tf32]}
rows:
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 128, pipeline: async, stages: 2, blocks_per_unit: 2}
---
op: grouped_conv_fwd
kernel: depthwise
targets: [sm_80]
fixed: {layout: NGCHW}
sweep: {dtype: [fp16, bf16]}
rows:
  - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 160, tile_cells: 128, pipeline: async, stages: 2, blocks_per_unit: 2, epilogue: direct}
  - {thread_channels: 2, patch: 2x7, waves: 8, slab_channels: 64, tile_cells: 256, pipeline: async, stages: 2, blocks_per_unit: 2, epilogue: direct}
  - {thread_channels: 1, patch: 7x7, waves: 4, slab_channels: 32, tile_cells: 196, pipeline: async, stages: 2, blocks_per_unit: 4, epilogue: direct}
  # Large filters.
  - {thread_channels: 2, patch: 2x14, waves: 4, slab_channels: 32, tile_cells: 448, pipeline: async, stages: 2, blocks_per_unit: 2, epilogue: direct, weights: shared}
  # Odd channel counts, which no 4-byte copy can take.
  - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, epilogue: direct}
---
op: grouped_conv_fwd
kernel: depthwise
targets: [sm_80]
fixed: {layout: NGCHW}
sweep: {dtype: [fp32]}
rows:
  - {thread_channels: 2, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 128, pipeline: async, stages: 2, blocks_per_unit: 2, epilogue: direct}
  - {thread_channels: 1, patch: 7x7, waves: 4, slab_channels: 16, tile_cells: 392, pipeline: async, stages: 2, blocks_per_unit: 3, epilogue: direct}
---
op: grouped_conv_fwd
kernel: hopper
targets: [sm_90a]
fixed: {layout: NGCHW}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4}
  - {block: 256x128x64, waves: 8x1, stages: 4}
  - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
  - {block: 256x64x64, waves: 4x1, stages: 5, teams: 2}
---
op: grouped_conv_fwd
kernel: hopper
targets: [sm_90a]
fixed: {layout: NGCHW, halo: true, waves: 4x1, teams: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 256x64x64, stages: 8}
---
op: grouped_conv_fwd
kernel: direct
targets: [gfx90a, gfx942, gfx950]
fixed: {layout: NGCHW, atom: mfma_16x16x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 224, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
op: grouped_conv_fwd
kernel: direct
targets: [gfx1100, gfx1151]
fixed: {layout: NGCHW, atom: wmma_16x16x16_gfx11}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, pipeline: prefetch, stages: 1, blocks_per_unit: 1, epilogue: direct}
---
op: grouped_conv_fwd
kernel: direct
targets: [gfx1201]
fixed: {layout: NGCHW, atom: wmma_16x16x16_gfx12}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, pipeline: prefetch, stages: 1, blocks_per_unit: 1, epilogue: direct}
---
op: grouped_conv_fwd
kernel: depthwise
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1151, gfx1201]
fixed: {layout: NGCHW}
sweep: {dtype: [fp16, bf16, fp32]}
rows:
  - {thread_channels: 4, patch: 2x2, waves: 8, slab_channels: 128, tile_cells: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
  - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 32, tile_cells: 224, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
