# yaml-language-server: $schema=../../schemas/family.schema.json
# Targets without instructions for fp8 and bf8 unpack them to bf16, which is exact.
op: gemm
kernel: tiled
needs: {vendor: nvidia, without_atom: mma_16x8x32_f8}
fixed: {layout: mk_nk, atom: mma_16x8x16, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp8, bf8]}
rows:
  - {block: 128x128x64, waves: 2x4}
  - {block: 128x64x64, waves: 4x2}
  - {block: 64x128x64, waves: 2x4}
  - {block: 64x64x64, waves: 2x2}
  - {block: 32x128x64, waves: 1x4}
  - {block: 32x64x128, waves: 1x4}
  - {block: 16x64x128, waves: 1x4}
---
# Any sizes and strides.
op: gemm
kernel: tiled
needs: {vendor: nvidia, without_atom: mma_16x8x32_f8}
fixed: {atom: mma_16x8x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x2}
---
# Any sizes and strides, by stream-K.
op: gemm
kernel: stream_k
needs: {vendor: nvidia, without_atom: mma_16x8x32_f8}
fixed: {atom: mma_16x8x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x2}
---
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64, without_atom: mfma_16x16x32_f8}
fixed: {layout: mk_nk, atom: mfma_16x16x16, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp8, bf8]}
rows:
  - {block: 128x128x64, waves: 2x2}
  - {block: 128x64x64, waves: 2x2}
  - {block: 64x128x64, waves: 2x2}
  - {block: 64x64x64, waves: 2x2}
  - {block: 32x128x64, waves: 1x4}
  - {block: 32x64x128, waves: 1x4}
  - {block: 16x64x128, waves: 1x4}
---
# Any sizes and strides.
op: gemm
kernel: tiled
needs: {vendor: amd, wave_size: 64, without_atom: mfma_16x16x32_f8}
fixed: {atom: mfma_16x16x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x1}
---
# Any sizes and strides, by stream-K.
op: gemm
kernel: stream_k
needs: {vendor: amd, wave_size: 64, without_atom: mfma_16x16x32_f8}
fixed: {atom: mfma_16x16x16, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x32, waves: 4x1}
---
op: gemm
kernel: tiled
needs: {atom: wmma_16x16x16_gfx11}
fixed: {layout: mk_nk, atom: wmma_16x16x16_gfx11, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp8, bf8]}
rows:
  - {block: 128x128x64, waves: 4x2}
  - {block: 128x64x64, waves: 4x2}
  - {block: 64x128x64, waves: 2x4}
  - {block: 64x64x64, waves: 2x2}
  - {block: 32x128x64, waves: 1x4}
  - {block: 32x64x128, waves: 1x4}
  - {block: 16x64x128, waves: 1x4}
---
# Any sizes and strides.
op: gemm
kernel: tiled
needs: {atom: wmma_16x16x16_gfx11}
fixed: {atom: wmma_16x16x16_gfx11, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x2}
---
# Any sizes and strides, by stream-K.
op: gemm
kernel: stream_k
needs: {atom: wmma_16x16x16_gfx11}
fixed: {atom: wmma_16x16x16_gfx11, a_vector: 1, b_vector: 1, c_vector: 1, a_pack: 8, b_pack: 8, offset_bits: 64, pipeline: prefetch, stages: 1, epilogue: direct}
sweep: {dtype: [fp8, bf8], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 64x32x16, waves: 4x2}
