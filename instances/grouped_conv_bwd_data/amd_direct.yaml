# yaml-language-server: $schema=../../schemas/family.schema.json
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 224, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
  - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 64, tile_cells: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
  - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 128, tile_cells: 128, pipeline: double_buffer, stages: 2, epilogue: direct}
  - {wave_channels: 16, strip: 2, waves: 4, slab_channels: 64, tile_cells: 64, pipeline: prefetch, stages: 1, blocks_per_unit: 4, epilogue: direct}
  - {wave_channels: 32, strip: 4, waves: 4, slab_channels: 128, tile_cells: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# Groups of 24 channels and more fill the larger instructions.
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16}
fixed: {atom: mfma_32x32x8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {wave_channels: 32, strip: 2, waves: 4, slab_channels: 64, tile_cells: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
---
op: grouped_conv_bwd_data
kernel: direct
needs: {atom: mfma_16x16x32}
fixed: {pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
sweep: {dtype: [fp16, bf16]}
rows:
  - {atom: mfma_16x16x32, wave_channels: 32, strip: 4, waves: 4, slab_channels: 128, tile_cells: 128, epilogue: direct}
  - {atom: mfma_32x32x16, wave_channels: 32, strip: 2, waves: 4, slab_channels: 64, tile_cells: 128}
---
op: grouped_conv_bwd_data
kernel: direct
needs: {vendor: amd, wave_size: 32}
fixed: {wave_channels: 16}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
  - {strip: 4, waves: 8, slab_channels: 64, tile_cells: 128, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, epilogue: direct}
  - {strip: 4, waves: 8, slab_channels: 128, tile_cells: 128, pipeline: prefetch, stages: 1, blocks_per_unit: 2}
  - {strip: 4, waves: 4, slab_channels: 64, tile_cells: 64, pipeline: prefetch, stages: 1, blocks_per_unit: 4}
  - {strip: 2, waves: 8, slab_channels: 128, tile_cells: 64, pipeline: prefetch, stages: 1, blocks_per_unit: 3, epilogue: direct}
  - {strip: 2, waves: 4, slab_channels: 32, tile_cells: 64, pipeline: double_buffer, stages: 2, blocks_per_unit: 4}
