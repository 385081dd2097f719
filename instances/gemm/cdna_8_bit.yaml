# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  fp8_linear_layer_tiles:
    - {block: 256x128x64, waves: 2x2, blocks_per_unit: 1, atom: mfma_32x32x16_f8}
    - {block: 32x128x128, waves: 1x4, blocks_per_unit: 2}
    - {block: 64x128x128, waves: 2x2, blocks_per_unit: 2}
    - {block: 128x64x128, waves: 2x2, blocks_per_unit: 2}
    - {block: 64x64x128, waves: 2x2, blocks_per_unit: 2}
    - {block: 16x64x128, waves: 1x4, blocks_per_unit: 2}
---
# int8 on gfx90a's shorter instructions.
op: gemm
kernel: tiled
needs: {atom: mfma_32x32x8_i8}
fixed: {dtype: int8, atom: mfma_16x16x16_i8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, atom: mfma_32x32x8_i8}
---
op: gemm
kernel: tiled
needs: {atom: mfma_32x32x8_i8}
fixed: {dtype: int8, layout: mk_nk, atom: mfma_16x16x16_i8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
rows:
  - {block: 256x128x64, waves: 2x2, blocks_per_unit: 1, atom: mfma_32x32x8_i8}
  - {block: 32x128x128, waves: 1x4, blocks_per_unit: 2}
  - {block: 64x128x128, waves: 2x2, blocks_per_unit: 2}
  - {block: 128x64x128, waves: 2x2, blocks_per_unit: 2}
  - {block: 64x64x128, waves: 2x2, blocks_per_unit: 2}
  - {block: 16x64x128, waves: 1x4, blocks_per_unit: 2}
---
op: gemm
kernel: stream_k
needs: {atom: mfma_32x32x8_i8}
fixed: {dtype: int8, layout: mk_nk, atom: mfma_16x16x16_i8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
rows:
  - {block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, atom: mfma_32x32x8_i8}
---
# Any sizes and strides.
op: gemm
kernel: tiled
needs: {atom: mfma_16x16x16_i8}
fixed: {dtype: int8, atom: mfma_16x16x16_i8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# Any sizes and strides, by stream-K.
op: gemm
kernel: stream_k
needs: {atom: mfma_16x16x16_i8}
fixed: {dtype: int8, atom: mfma_16x16x16_i8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# int8.
op: gemm
kernel: tiled
needs: {atom: mfma_32x32x16_i8}
fixed: {dtype: int8, atom: mfma_16x16x32_i8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, atom: mfma_32x32x16_i8}
---
op: gemm
kernel: tiled
needs: {atom: mfma_32x32x16_i8}
fixed: {dtype: int8, layout: mk_nk, atom: mfma_16x16x32_i8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
rows:
  - {block: 256x128x64, waves: 2x2, blocks_per_unit: 1, atom: mfma_32x32x16_i8}
  - {block: 32x128x128, waves: 1x4, blocks_per_unit: 2}
  - {block: 64x128x128, waves: 2x2, blocks_per_unit: 2}
  - {block: 128x64x128, waves: 2x2, blocks_per_unit: 2}
  - {block: 64x64x128, waves: 2x2, blocks_per_unit: 2}
  - {block: 16x64x128, waves: 1x4, blocks_per_unit: 2}
---
op: gemm
kernel: stream_k
needs: {atom: mfma_32x32x16_i8}
fixed: {dtype: int8, layout: mk_nk, atom: mfma_16x16x32_i8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
rows:
  - {block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, atom: mfma_32x32x16_i8}
---
# Any sizes and strides.
op: gemm
kernel: tiled
needs: {atom: mfma_16x16x32_i8}
fixed: {dtype: int8, atom: mfma_16x16x32_i8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# Any sizes and strides, by stream-K.
op: gemm
kernel: stream_k
needs: {atom: mfma_16x16x32_i8}
fixed: {dtype: int8, atom: mfma_16x16x32_i8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# gfx942 reads fp8 and bf8 as FNUZ.
op: gemm
kernel: tiled
needs: {fp8: fp8_fnuz}
fixed: {atom: mfma_16x16x32_f8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
sweep: {dtype: [fp8_fnuz, bf8_fnuz], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, atom: mfma_32x32x16_f8}
---
op: gemm
kernel: tiled
needs: {fp8: fp8_fnuz}
fixed: {layout: mk_nk, atom: mfma_16x16x32_f8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp8_fnuz, bf8_fnuz]}
rows: [fp8_linear_layer_tiles]
---
op: gemm
kernel: stream_k
needs: {fp8: fp8_fnuz}
fixed: {layout: mk_nk, atom: mfma_16x16x32_f8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
sweep: {dtype: [fp8_fnuz, bf8_fnuz]}
rows:
  - {block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, atom: mfma_32x32x16_f8}
---
# Any sizes and strides.
op: gemm
kernel: tiled
needs: {fp8: fp8_fnuz}
fixed: {atom: mfma_16x16x32_f8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {dtype: [fp8_fnuz, bf8_fnuz], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# Any sizes and strides, by stream-K.
op: gemm
kernel: stream_k
needs: {fp8: fp8_fnuz}
fixed: {atom: mfma_16x16x32_f8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {dtype: [fp8_fnuz, bf8_fnuz], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# gfx950 reads it as OCP.
op: gemm
kernel: tiled
needs: {atom: mfma_32x32x16_f8, fp8: fp8}
fixed: {atom: mfma_16x16x32_f8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, atom: mfma_32x32x16_f8}
---
op: gemm
kernel: tiled
needs: {atom: mfma_32x32x16_f8, fp8: fp8}
fixed: {layout: mk_nk, atom: mfma_16x16x32_f8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp8, bf8]}
rows: [fp8_linear_layer_tiles]
---
op: gemm
kernel: stream_k
needs: {atom: mfma_32x32x16_f8, fp8: fp8}
fixed: {layout: mk_nk, atom: mfma_16x16x32_f8, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
sweep: {dtype: [fp8, bf8]}
rows:
  - {block: 128x128x64, waves: 2x2, pipeline: double_buffer, stages: 2, blocks_per_unit: 2, atom: mfma_32x32x16_f8}
---
# Any sizes and strides.
op: gemm
kernel: tiled
needs: {atom: mfma_16x16x32_f8, fp8: fp8}
fixed: {atom: mfma_16x16x32_f8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
---
# Any sizes and strides, by stream-K.
op: gemm
kernel: stream_k
needs: {atom: mfma_16x16x32_f8, fp8: fp8}
fixed: {atom: mfma_16x16x32_f8, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x1, pipeline: prefetch, stages: 1, blocks_per_unit: 2, epilogue: direct}
