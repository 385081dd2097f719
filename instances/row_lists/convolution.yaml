# yaml-language-server: $schema=../../schemas/family.schema.json
# Rows that several files of convolutions use. Forward and backward data run the same kernels,
# so they share most tiles.
row_lists:
  nvidia_depthwise_ngchw:
    - {thread_channels: 2, patch: 2x7, waves: 8, slab_channels: 32, tile_cells: 256, pipeline: async, blocks_per_unit: 2}
    - {thread_channels: 1, patch: 2x14, waves: 8, slab_channels: 32, tile_cells: 448, pipeline: async, blocks_per_unit: 2}
    - {thread_channels: 2, patch: 1x14, waves: 8, slab_channels: 8, tile_cells: 448, pipeline: async, blocks_per_unit: 1, weights: shared}
    - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, pipeline: double_buffer, blocks_per_unit: 2}
  hopper_dense:
    - {block: 128x256x64, waves: 8x1, stages: 4}
    - {block: 128x256x64, waves: 8x1, stages: 4, cluster: 2x1}
    - {block: 256x128x64, waves: 8x1, stages: 4}
    - {block: 192x256x64, waves: 4x2, stages: 3}
    - {block: 192x128x64, waves: 4x1, stages: 5, teams: 2}
    - {block: 128x192x64, waves: 4x1, stages: 5, teams: 2, cluster: 2x1}
    - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
    - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2, cluster: 2x1}
    - {block: 256x160x64, waves: 8x1, stages: 4}
    - {block: 128x160x64, waves: 8x1, stages: 5}
    - {block: 256x64x64, waves: 4x1, stages: 5, teams: 2}
    - {block: 128x64x64, waves: 4x1, stages: 8, teams: 2}
  hopper_few_channels:
    - {block: 128x128x64, stages: 7}
    - {block: 256x80x64, stages: 8}
    - {block: 256x64x64, stages: 8}
    - {block: 256x64x32, stages: 12}  # Wide images, whose halo is long.
    - {block: 256x48x64, stages: 10}
    - {block: 256x32x32, stages: 12}
  hopper_ngchw:
    - {block: 128x256x64, waves: 8x1, stages: 4}
    - {block: 256x128x64, waves: 8x1, stages: 4}
    - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
    - {block: 256x64x64, waves: 4x1, stages: 5, teams: 2}
  cdna_32_bit_ngchw:
    - {block: 128x128x16, waves: 2x2, pipeline: double_buffer, stages: 2, epilogue: direct}
    - {block: 128x64x32, waves: 2x2, pipeline: prefetch, stages: 1}
    - {block: 128x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
  nvidia_depthwise_16_bit:
    - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 160, tile_cells: 128, stages: 2, blocks_per_unit: 2}
    - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 96, tile_cells: 256, stages: 2, blocks_per_unit: 2}
    - {thread_channels: 4, patch: 2x2, waves: 8, slab_channels: 96, tile_cells: 64, stages: 3, blocks_per_unit: 2}
    - {thread_channels: 2, patch: 2x7, waves: 8, slab_channels: 64, tile_cells: 256, stages: 2, blocks_per_unit: 2}
    - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 32, tile_cells: 448, stages: 2, blocks_per_unit: 3}
    - {thread_channels: 2, patch: 2x14, waves: 4, slab_channels: 32, tile_cells: 448, stages: 2, blocks_per_unit: 3}
    - {thread_channels: 2, patch: 7x2, waves: 12, slab_channels: 64, tile_cells: 448, stages: 2, blocks_per_unit: 1}
    - {thread_channels: 1, patch: 7x7, waves: 4, slab_channels: 32, tile_cells: 196, stages: 2, blocks_per_unit: 4}
    - {thread_channels: 1, patch: 2x14, waves: 4, slab_channels: 32, tile_cells: 224, stages: 2, blocks_per_unit: 4}
  nvidia_depthwise_large_filters:
    - {thread_channels: 2, patch: 2x14, waves: 4, slab_channels: 32, tile_cells: 448, blocks_per_unit: 2}
    - {thread_channels: 2, patch: 1x14, waves: 8, slab_channels: 16, tile_cells: 896, blocks_per_unit: 2}
    - {thread_channels: 2, patch: 1x14, waves: 8, slab_channels: 8, tile_cells: 896, blocks_per_unit: 1}
    - {thread_channels: 2, patch: 1x28, waves: 8, slab_channels: 8, tile_cells: 1792, blocks_per_unit: 1}
  nvidia_depthwise_fp32:
    - {thread_channels: 2, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 2}
    - {thread_channels: 4, patch: 2x4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 2}
    - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 16, tile_cells: 448, blocks_per_unit: 3}
    - {thread_channels: 1, patch: 7x7, waves: 4, slab_channels: 16, tile_cells: 392, blocks_per_unit: 3}
    - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, blocks_per_unit: 2}
    - {thread_channels: 2, patch: 1x14, waves: 8, slab_channels: 8, tile_cells: 448, blocks_per_unit: 1, weights: shared}
  nvidia_direct_16_bit:
    - {wave_channels: 8, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 2}
    - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 2, epilogue: direct}
    - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 224, stages: 2, blocks_per_unit: 2}
    - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 128, tile_cells: 128, stages: 2, blocks_per_unit: 2}
    - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 112, stages: 3, blocks_per_unit: 2}
    - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 64, tile_cells: 128, stages: 3, blocks_per_unit: 2, epilogue: direct}
    - {wave_channels: 16, strip: 7, waves: 8, slab_channels: 128, tile_cells: 224, stages: 2, blocks_per_unit: 1}
    - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 128, tile_cells: 128, stages: 3, blocks_per_unit: 1}
    - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 32, tile_cells: 224, stages: 2, blocks_per_unit: 2, epilogue: direct}
    - {wave_channels: 24, strip: 7, waves: 3, slab_channels: 72, tile_cells: 112, stages: 2, blocks_per_unit: 2}
    - {wave_channels: 40, strip: 2, waves: 6, slab_channels: 256, tile_cells: 64, stages: 2, blocks_per_unit: 2}
  nvidia_direct_wide_groups:
    - {wave_channels: 24, strip: 4, waves: 6, slab_channels: 72, tile_cells: 256, blocks_per_unit: 2}
    - {wave_channels: 32, strip: 4, waves: 8, slab_channels: 128, tile_cells: 256, blocks_per_unit: 1}
  nvidia_direct_tf32:
    - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 128, blocks_per_unit: 2}
    - {wave_channels: 8, strip: 4, waves: 8, slab_channels: 64, tile_cells: 128, blocks_per_unit: 2}
  nvidia_16_bit_other_layouts:
    - {block: 128x128x32, waves: 2x2, pipeline: async, stages: 3, a_vector: 8, b_vector: 8, c_vector: 8}
    - {block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
  cdna_16_bit_other_layouts:
    - {atom: mfma_32x32x8, block: 128x64x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8}
    - {atom: mfma_16x16x16, block: 64x32x32, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
  rdna_16_bit_other_layouts:
    - {block: 128x64x32, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 4}
    - {block: 64x32x16, waves: 4x1, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
  cdna_32_bit_other_layouts:
    - {block: 128x64x32, waves: 2x2, a_vector: 4, b_vector: 4, c_vector: 4}
    - {block: 128x32x16, waves: 4x1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
  nvidia_weight_direct:
    - {wave_channels: 16x16, strip: 7, waves: 12, slab_channels: 64, tile_cells: 112, pipeline: async, stages: 3, blocks_per_unit: 1}
    - {wave_channels: 32x16, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, pipeline: async, stages: 2, blocks_per_unit: 1}
    - {wave_channels: 32x16, strip: 8, waves: 4, slab_channels: 128, tile_cells: 256, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, folded: true}
  nvidia_weight_depthwise:
    - {thread_channels: 2, patch: 2x7, waves: 8, slab_channels: 32, tile_cells: 256, pipeline: async, blocks_per_unit: 2}
    - {thread_channels: 1, patch: 2x14, waves: 8, slab_channels: 32, tile_cells: 448, pipeline: async, blocks_per_unit: 2}
    - {thread_channels: 2, patch: 1x14, waves: 8, slab_channels: 8, tile_cells: 448, pipeline: async, blocks_per_unit: 1}
    - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 64, pipeline: double_buffer, blocks_per_unit: 2}
  nvidia_weight_aligned_and_any:
    - {block: 128x128x32, waves: 2x2, pipeline: async, stages: 3, a_vector: 8, b_vector: 8, c_vector: 8}
    - {block: 32x64x16, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
  cdna_weight_aligned_and_any:
    - {atom: mfma_32x32x8, block: 64x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8}
    - {atom: mfma_16x16x16, block: 32x64x32, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
  rdna_weight_aligned_and_any:
    - {block: 64x128x32, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, blocks_per_unit: 3}
    - {block: 32x64x16, waves: 1x4, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, blocks_per_unit: 2, bake: nothing, offset_bits: 64, epilogue: direct}
  nvidia_int8_aligned_and_any:
    - {block: 128x64x64, waves: 2x2, pipeline: async, stages: 3, a_vector: 16, b_vector: 16, c_vector: 16, blocks_per_unit: 2}
    - {block: 64x32x32, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
  cdna_short_int8_aligned_and_any:
    - {atom: mfma_32x32x8_i8, block: 128x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 16, b_vector: 16, c_vector: 16}
    - {atom: mfma_16x16x16_i8, block: 64x32x64, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
  cdna_int8_aligned_and_any:
    - {atom: mfma_32x32x16_i8, block: 128x64x64, waves: 2x2, pipeline: double_buffer, stages: 2, a_vector: 16, b_vector: 16, c_vector: 16}
    - {atom: mfma_16x16x32_i8, block: 64x32x64, waves: 2x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
  rdna_int8_aligned_and_any:
    - {block: 128x64x64, waves: 4x2, pipeline: double_buffer, stages: 2, a_vector: 16, b_vector: 16, c_vector: 16}
    - {block: 64x32x32, waves: 4x2, pipeline: prefetch, stages: 1, a_vector: 1, b_vector: 1, c_vector: 1, bake: nothing, offset_bits: 64, epilogue: direct}
  nvidia_depthwise_channels_first:
    - {thread_channels: 2, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 448, blocks_per_unit: 2}
    - {thread_channels: 2, patch: 2x7, waves: 8, slab_channels: 64, tile_cells: 224, blocks_per_unit: 2}
    - {thread_channels: 2, patch: 2x7, waves: 8, slab_channels: 16, tile_cells: 896, blocks_per_unit: 2}
    - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 32, tile_cells: 224, blocks_per_unit: 3}
    - {thread_channels: 1, patch: 2x14, waves: 8, slab_channels: 32, tile_cells: 448, blocks_per_unit: 1}
  amd_depthwise_channels_first:
    - {thread_channels: 2, patch: 2x4, waves: 8, slab_channels: 32, tile_cells: 448, blocks_per_unit: 1}
    - {thread_channels: 2, patch: 2x7, waves: 4, slab_channels: 16, tile_cells: 448, blocks_per_unit: 1}
    - {thread_channels: 1, patch: 2x4, waves: 8, slab_channels: 16, tile_cells: 224, blocks_per_unit: 2}
  direct_channels_first:
    - {wave_channels: 16, strip: 4, waves: 8, slab_channels: 64, tile_cells: 224, blocks_per_unit: 1}
    - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 224, blocks_per_unit: 2}
  nvidia_direct_channels_first:
    - {wave_channels: 8, strip: 7, waves: 8, slab_channels: 64, tile_cells: 224, blocks_per_unit: 2}
    - {wave_channels: 8, strip: 4, waves: 8, slab_channels: 32, tile_cells: 448, blocks_per_unit: 2}
    - {wave_channels: 16, strip: 7, waves: 4, slab_channels: 64, tile_cells: 224, blocks_per_unit: 2}
    - {wave_channels: 24, strip: 4, waves: 6, slab_channels: 72, tile_cells: 256, blocks_per_unit: 1, weights: shared}
    - {wave_channels: 32, strip: 4, waves: 8, slab_channels: 128, tile_cells: 256, blocks_per_unit: 1, weights: shared}
  direct_32_bit:
    - {wave_channels: 16, strip: 4, waves: 4, slab_channels: 32, tile_cells: 128, blocks_per_unit: 1}
  nvidia_pointwise_16_bit:
    - {block: 128x128x32, waves: 2x2, b_vector: 8, c_vector: 8, pipeline: async, stages: 3, blocks_per_unit: 2}
    - {block: 128x128x32, waves: 2x2, b_vector: 4, c_vector: 4, pipeline: async, stages: 4, blocks_per_unit: 2}
    - {block: 256x128x32, waves: 4x2, b_vector: 4, c_vector: 4, pipeline: async, stages: 4, blocks_per_unit: 1}
    - {block: 64x128x32, waves: 1x4, b_vector: 4, c_vector: 4, pipeline: async, stages: 4, blocks_per_unit: 3}
    - {block: 32x256x32, waves: 1x4, b_vector: 4, c_vector: 4, pipeline: async, stages: 3, blocks_per_unit: 3}
    - {block: 128x64x32, waves: 4x2, b_vector: 1, c_vector: 1, pipeline: double_buffer, stages: 2, blocks_per_unit: 2}
  nvidia_pointwise_tf32:
    - {block: 128x128x16, waves: 2x2, b_vector: 4, c_vector: 4, pipeline: async, stages: 4, blocks_per_unit: 2}
    - {block: 64x128x16, waves: 1x4, b_vector: 4, c_vector: 4, pipeline: async, stages: 4, blocks_per_unit: 3}
    - {block: 128x64x16, waves: 2x2, b_vector: 1, c_vector: 1, pipeline: async, stages: 4, blocks_per_unit: 2}
  cdna_pointwise_16_bit:
    - {block: 128x128x32, waves: 2x2, b_vector: 8, c_vector: 8}
    - {block: 128x128x32, waves: 2x2, b_vector: 4, c_vector: 4}
    - {block: 64x128x32, waves: 1x4, b_vector: 4, c_vector: 4}
    - {block: 32x256x32, waves: 1x4, b_vector: 4, c_vector: 4, pipeline: prefetch, stages: 1}
    - {block: 128x64x32, waves: 2x2, b_vector: 1, c_vector: 1}
  rdna_pointwise_16_bit:
    - {block: 128x128x32, waves: 4x2, b_vector: 4, c_vector: 4}
    - {block: 32x128x32, waves: 1x4, b_vector: 4, c_vector: 4}
    - {block: 64x64x32, waves: 4x2, b_vector: 1, c_vector: 1}
  cdna_pointwise_32_bit:
    - {block: 128x128x16, waves: 2x2, b_vector: 4, c_vector: 4, blocks_per_unit: 1}
    - {block: 64x128x16, waves: 1x4, b_vector: 4, c_vector: 4}
    - {block: 128x64x16, waves: 2x2, b_vector: 1, c_vector: 1}
  hopper_tf32:
    - {block: 128x256x32, waves: 8x1, stages: 4}
    - {block: 256x128x32, waves: 8x1, stages: 4}
    - {block: 128x128x32, waves: 4x1, stages: 6, teams: 2}
    - {block: 128x160x32, waves: 8x1, stages: 5}
    - {block: 256x64x32, waves: 4x1, stages: 5, teams: 2}
  hopper_pointwise:
    - {block: 128x256x64, waves: 8x1, stages: 4}
    - {block: 128x160x64, waves: 4x1, stages: 5, teams: 2}
    - {block: 128x128x64, waves: 4x1, stages: 6, teams: 2}
    - {block: 64x256x64, waves: 4x1, stages: 4, teams: 2}
    - {block: 64x160x64, waves: 4x1, stages: 6, teams: 2}
    - {block: 64x256x32, waves: 4x1, stages: 7, teams: 2}  # Few source channels.
    - {block: 128x128x32, waves: 4x1, stages: 8, teams: 2}
  hopper_pointwise_tf32:
    - {block: 128x256x32, waves: 8x1, stages: 4}
    - {block: 128x224x32, waves: 8x1, stages: 4}
    - {block: 128x128x32, waves: 8x1, stages: 5}
    - {block: 256x128x32, waves: 8x1, stages: 4}
    - {block: 256x96x32, waves: 8x1, stages: 4}
    - {block: 256x64x32, waves: 8x1, stages: 4}
    - {block: 256x32x32, waves: 8x1, stages: 5}
