# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  unpacking_8_bit:
    - {block: 128x128x128, waves: 2x4}
    - {block: 128x64x128, waves: 4x2}
    - {block: 64x128x128, waves: 2x4}
    - {block: 64x64x128, waves: 2x2}
    - {block: 32x128x128, waves: 1x4}
    - {block: 32x64x256, waves: 1x4}
    - {block: 16x128x256, waves: 1x8}
    - {block: 16x64x256, waves: 1x4}
---
# 4-bit weights.
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx12}
fixed: {b_dtype: int4, a_vector: 8, b_vector: 32, atom: wmma_16x16x16_gfx12, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows: [unpacking_16_bit_wave32]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx12}
fixed: {dtype: bf16, b_dtype: fp4, a_vector: 8, b_vector: 32, atom: wmma_16x16x16_gfx12, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit_wave32]
---
# 8-bit weights.
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx12}
fixed: {dtype: bf16, b_dtype: int8, a_vector: 8, b_vector: 16, atom: wmma_16x16x16_gfx12, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit_wave32]
---
# fp16 by fp8, and the reverse.
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx12}
fixed: {dtype: fp16, b_dtype: fp8, a_vector: 8, b_vector: 16, atom: wmma_16x16x16_gfx12, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit_wave32]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx12}
fixed: {dtype: fp8, b_dtype: fp16, a_vector: 16, b_vector: 8, atom: wmma_16x16x16_gfx12, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit_wave32]
---
# MXFP4 and MXFP6, as bf16.
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx12}
fixed: {dtype: fp4, b_dtype: fp4, a_vector: 32, b_vector: 32, atom: wmma_16x16x16_gfx12, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit_wave32]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_gfx12}
fixed: {dtype: fp6, b_dtype: fp6, a_vector: 32, b_vector: 32, atom: wmma_16x16x16_gfx12, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit_wave32]
---
# On the 8-bit instruction, whose types hold int4.
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_f8_gfx12}
fixed: {b_dtype: int4, a_vector: 16, b_vector: 32, atom: wmma_16x16x16_f8_gfx12, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp8, bf8]}
rows: [unpacking_8_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_f8_gfx12}
fixed: {dtype: fp8, b_dtype: fp8, a_vector: 16, b_vector: 16, atom: wmma_16x16x16_f8_gfx12, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
rows: [unpacking_8_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: wmma_16x16x16_f8_gfx12}
fixed: {dtype: bf8, b_dtype: bf8, a_vector: 16, b_vector: 16, atom: wmma_16x16x16_f8_gfx12, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
rows: [unpacking_8_bit]
---
# Preshuffled weights.
op: scaled_gemm
kernel: preshuffled
needs: {atom: wmma_16x16x16_gfx12}
fixed: {b_dtype: int4, atom: wmma_16x16x16_gfx12, a_vector: 8, c_vector: 8, a_pack: 8, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp16, bf16]}
rows: [preshuffled_rdna]
---
op: scaled_gemm
kernel: preshuffled
needs: {atom: wmma_16x16x16_gfx12}
fixed: {dtype: bf16, b_dtype: int8, atom: wmma_16x16x16_gfx12, a_vector: 8, c_vector: 8, a_pack: 8, pipeline: double_buffer, stages: 2}
rows: [preshuffled_rdna]
---
op: scaled_gemm
kernel: preshuffled
needs: {atom: wmma_16x16x16_f8_gfx12}
fixed: {b_dtype: int4, atom: wmma_16x16x16_f8_gfx12, a_vector: 16, c_vector: 8, a_pack: 16, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp8, bf8]}
rows: [preshuffled_rdna]
---
op: scaled_gemm
kernel: preshuffled
needs: {atom: wmma_16x16x16_f8_gfx12}
fixed: {dtype: fp8, b_dtype: fp8, atom: wmma_16x16x16_f8_gfx12, a_vector: 16, c_vector: 8, a_pack: 16, pipeline: double_buffer, stages: 2}
rows: [preshuffled_rdna]
---
# Any type of B, layout, size and stride.
op: scaled_gemm
kernel: general
needs: {atom: wmma_16x16x16_gfx12}
fixed: {atom: wmma_16x16x16_gfx12}
sweep: {dtype: [fp16, bf16, int8, fp8, bf8, fp8_fnuz, bf8_fnuz, fp6, bf6, fp4]}
rows: [general_wave32]
