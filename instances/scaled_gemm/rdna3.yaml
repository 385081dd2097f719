# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  unpacking_16_bit:
    - {block: 128x128x64, waves: 4x4}
    - {block: 128x64x64, waves: 4x2}
    - {block: 64x128x64, waves: 2x4}
    - {block: 64x64x64, waves: 2x2}
    - {block: 32x128x64, waves: 1x4}
    - {block: 32x64x128, waves: 1x4}
    - {block: 16x128x128, waves: 1x8}
    - {block: 16x64x128, waves: 1x4}
---
# 4-bit weights.
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx11}
fixed: {b_dtype: int4, a_vector: 8, b_vector: 32, atom: wmma_16x16x16_gfx11, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows: [unpacking_16_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: bf16, b_dtype: fp4, a_vector: 8, b_vector: 32, atom: wmma_16x16x16_gfx11, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
# 8-bit weights.
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: bf16, b_dtype: int8, a_vector: 8, b_vector: 16, atom: wmma_16x16x16_gfx11, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
# fp16 by fp8, and the reverse.
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: fp16, b_dtype: fp8, a_vector: 8, b_vector: 16, atom: wmma_16x16x16_gfx11, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: fp8, b_dtype: fp16, a_vector: 16, b_vector: 8, atom: wmma_16x16x16_gfx11, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
# MXFP4 and MXFP6, as bf16.
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: fp4, b_dtype: fp4, a_vector: 32, b_vector: 32, atom: wmma_16x16x16_gfx11, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: fp6, b_dtype: fp6, a_vector: 32, b_vector: 32, atom: wmma_16x16x16_gfx11, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
# Without instructions for fp8 and bf8, they become bf16 too.
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx11}
fixed: {b_dtype: int4, a_vector: 16, b_vector: 32, atom: wmma_16x16x16_gfx11, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp8, bf8]}
rows: [unpacking_16_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: bf8, b_dtype: bf8, a_vector: 16, b_vector: 16, atom: wmma_16x16x16_gfx11, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: fp8, b_dtype: fp8, a_vector: 16, b_vector: 16, atom: wmma_16x16x16_gfx11, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
# Preshuffled weights.
op: scaled_gemm
kernel: preshuffled
needs: {atom: wmma_16x16x16_gfx11}
fixed: {b_dtype: int4, atom: wmma_16x16x16_gfx11, a_vector: 8, c_vector: 8, a_pack: 8, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp16, bf16]}
rows: [preshuffled_rdna]
---
op: scaled_gemm
kernel: preshuffled
needs: {atom: wmma_16x16x16_gfx11}
fixed: {dtype: bf16, b_dtype: int8, atom: wmma_16x16x16_gfx11, a_vector: 8, c_vector: 8, a_pack: 8, pipeline: double_buffer, stages: 2}
rows: [preshuffled_rdna]
---
# Any type of B, layout, size and stride.
op: scaled_gemm
kernel: general
needs: {atom: wmma_16x16x16_gfx11}
fixed: {atom: wmma_16x16x16_gfx11}
sweep: {dtype: [fp16, bf16, int8, fp8, bf8, fp8_fnuz, bf8_fnuz, fp6, bf6, fp4]}
rows: [general_wave32]
