# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  unpacking_16_bit:
    - {block: 128x128x64, waves: 2x2}
    - {block: 128x64x64, waves: 2x2}
    - {block: 64x128x64, waves: 2x2}
    - {block: 64x64x64, waves: 2x2}
    - {block: 32x128x64, waves: 1x4}
    - {block: 32x64x128, waves: 1x4}
    - {block: 16x128x128, waves: 1x4}
    - {block: 16x64x128, waves: 1x4}
  unpacking_8_bit:
    - {block: 128x128x128, waves: 2x2}
    - {block: 128x64x128, waves: 2x2}
    - {block: 64x128x128, waves: 2x2}
    - {block: 64x64x128, waves: 2x2}
    - {block: 32x128x128, waves: 1x4}
    - {block: 32x64x256, waves: 1x4}
    - {block: 16x128x256, waves: 1x4}
    - {block: 16x64x256, waves: 1x4}
  preshuffled:
    - {block: 16x64x256, waves: 1x4}
    - {block: 16x128x128, waves: 1x4}
    - {block: 32x128x128, waves: 1x4}
    - {block: 64x128x128, waves: 1x4}
  preshuffled_fp8:
    - {block: 16x64x256, waves: 1x4}
    - {block: 16x128x128, waves: 1x4}
    - {block: 32x128x128, waves: 1x4}
    - {block: 64x128x128, waves: 1x4}
    - {block: 128x128x128, waves: 1x4}
---
# 4-bit weights.
op: scaled_gemm
kernel: unpacking
needs: {vendor: amd, wave_size: 64}
fixed: {b_dtype: int4, a_vector: 8, b_vector: 32, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp16, bf16]}
rows: [unpacking_16_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: bf16, b_dtype: fp4, a_vector: 8, b_vector: 32, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
# 8-bit weights.
op: scaled_gemm
kernel: unpacking
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: bf16, b_dtype: int8, a_vector: 8, b_vector: 16, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
# fp16 by fp8, and the reverse.
op: scaled_gemm
kernel: unpacking
needs: {atom: mfma_16x16x16, fp8: fp8}
fixed: {dtype: fp16, b_dtype: fp8, a_vector: 8, b_vector: 16, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: mfma_16x16x16, fp8: fp8}
fixed: {dtype: fp8, b_dtype: fp16, a_vector: 16, b_vector: 8, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {fp8: fp8_fnuz}
fixed: {dtype: fp16, b_dtype: fp8_fnuz, a_vector: 8, b_vector: 16, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {fp8: fp8_fnuz}
fixed: {dtype: fp8_fnuz, b_dtype: fp16, a_vector: 16, b_vector: 8, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
# MXFP4 and MXFP6, as bf16.
op: scaled_gemm
kernel: unpacking
needs: {vendor: amd, wave_size: 64, without_atom: mfma_16x16x128_scaled}
fixed: {dtype: fp4, b_dtype: fp4, a_vector: 32, b_vector: 32, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {vendor: amd, wave_size: 64, without_atom: mfma_16x16x128_scaled}
fixed: {dtype: fp6, b_dtype: fp6, a_vector: 32, b_vector: 32, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
# Without instructions for fp8 and bf8, they become bf16 too.
op: scaled_gemm
kernel: unpacking
needs: {vendor: amd, wave_size: 64, without_atom: mfma_16x16x32_f8}
fixed: {b_dtype: int4, a_vector: 16, b_vector: 32, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp8, bf8]}
rows: [unpacking_16_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {vendor: amd, wave_size: 64, without_atom: mfma_16x16x32_f8}
fixed: {dtype: bf8, b_dtype: bf8, a_vector: 16, b_vector: 16, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
# So does MXFP8 on gfx942, whose instructions read another flavour.
op: scaled_gemm
kernel: unpacking
needs: {vendor: amd, wave_size: 64, without_atom: mfma_16x16x128_scaled}
fixed: {dtype: fp8, b_dtype: fp8, a_vector: 16, b_vector: 16, atom: mfma_16x16x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: prefetch, stages: 1}
rows: [unpacking_16_bit]
---
# On the 8-bit instruction, whose types hold int4.
op: scaled_gemm
kernel: unpacking
needs: {fp8: fp8_fnuz}
fixed: {b_dtype: int4, a_vector: 16, b_vector: 32, atom: mfma_16x16x32_f8, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp8_fnuz, bf8_fnuz]}
rows: [unpacking_8_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {fp8: fp8_fnuz}
fixed: {dtype: fp8_fnuz, b_dtype: fp8_fnuz, a_vector: 16, b_vector: 16, atom: mfma_16x16x32_f8, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
rows: [unpacking_8_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {fp8: fp8_fnuz}
fixed: {dtype: bf8_fnuz, b_dtype: bf8_fnuz, a_vector: 16, b_vector: 16, atom: mfma_16x16x32_f8, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
rows: [unpacking_8_bit]
---
# On the 8-bit instruction, whose types hold int4.
op: scaled_gemm
kernel: unpacking
needs: {atom: mfma_16x16x32_f8, fp8: fp8}
fixed: {b_dtype: int4, a_vector: 16, b_vector: 32, atom: mfma_16x16x32_f8, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp8, bf8]}
rows: [unpacking_8_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: mfma_16x16x32_f8, fp8: fp8}
fixed: {dtype: fp8, b_dtype: fp8, a_vector: 16, b_vector: 16, atom: mfma_16x16x32_f8, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
rows: [unpacking_8_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: mfma_16x16x32_f8, fp8: fp8}
fixed: {dtype: bf8, b_dtype: bf8, a_vector: 16, b_vector: 16, atom: mfma_16x16x32_f8, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: prefetch, stages: 1}
rows: [unpacking_8_bit]
---
# Preshuffled weights.
op: scaled_gemm
kernel: preshuffled
needs: {vendor: amd, wave_size: 64}
fixed: {b_dtype: int4, atom: mfma_16x16x16, a_vector: 8, c_vector: 8, a_pack: 8, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp16, bf16]}
rows: [preshuffled]
---
op: scaled_gemm
kernel: preshuffled
needs: {vendor: amd, wave_size: 64}
fixed: {dtype: bf16, b_dtype: int8, atom: mfma_16x16x16, a_vector: 8, c_vector: 8, a_pack: 8, pipeline: double_buffer, stages: 2}
rows: [preshuffled]
---
op: scaled_gemm
kernel: preshuffled
needs: {fp8: fp8_fnuz}
fixed: {b_dtype: int4, atom: mfma_16x16x32_f8, a_vector: 16, c_vector: 8, a_pack: 16, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp8_fnuz, bf8_fnuz]}
rows: [preshuffled]
---
op: scaled_gemm
kernel: preshuffled
needs: {fp8: fp8_fnuz}
fixed: {dtype: fp8_fnuz, b_dtype: fp8_fnuz, atom: mfma_16x16x32_f8, a_vector: 16, c_vector: 8, a_pack: 16, pipeline: double_buffer, stages: 2}
rows: [preshuffled_fp8]
---
op: scaled_gemm
kernel: preshuffled
needs: {atom: mfma_16x16x32_f8, fp8: fp8}
fixed: {b_dtype: int4, atom: mfma_16x16x32_f8, a_vector: 16, c_vector: 8, a_pack: 16, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp8, bf8]}
rows: [preshuffled]
---
op: scaled_gemm
kernel: preshuffled
needs: {atom: mfma_16x16x32_f8, fp8: fp8}
fixed: {dtype: fp8, b_dtype: fp8, atom: mfma_16x16x32_f8, a_vector: 16, c_vector: 8, a_pack: 16, pipeline: double_buffer, stages: 2}
rows: [preshuffled_fp8]
---
# Any type of B, layout, size and stride.
op: scaled_gemm
kernel: general
needs: {vendor: amd, wave_size: 64}
fixed: {atom: mfma_16x16x16}
sweep: {dtype: [fp16, bf16, int8, fp8, bf8, fp8_fnuz, bf8_fnuz, fp6, bf6, fp4]}
rows:
  - {block: 64x64x32, waves: 2x2}
  - {block: 128x64x32, waves: 2x2}
