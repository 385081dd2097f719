# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  unpacking_8_bit:
    - {block: 128x128x64, waves: 2x4}
    - {block: 128x64x128, waves: 4x2}
    - {block: 64x128x128, waves: 2x4}
    - {block: 64x64x128, waves: 2x2}
    - {block: 32x128x128, waves: 1x4}
    - {block: 32x64x256, waves: 1x4}
    - {block: 16x128x256, waves: 1x8}
    - {block: 16x64x256, waves: 1x4}
  preshuffled:
    - {block: 16x64x256, waves: 1x4}
    - {block: 16x128x128, waves: 1x4}
    - {block: 32x128x128, waves: 1x4}
    - {block: 64x128x128, waves: 1x8}
---
# 4-bit weights.
op: scaled_gemm
kernel: unpacking
needs: {vendor: nvidia}
fixed: {b_dtype: int4, a_vector: 8, b_vector: 32, atom: mma_16x8x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp16, bf16]}
rows: [unpacking_16_bit_wave32]
---
op: scaled_gemm
kernel: unpacking
needs: {vendor: nvidia}
fixed: {dtype: bf16, b_dtype: fp4, a_vector: 8, b_vector: 32, atom: mma_16x8x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
rows: [unpacking_16_bit_wave32]
---
# 8-bit weights.
op: scaled_gemm
kernel: unpacking
needs: {vendor: nvidia}
fixed: {dtype: bf16, b_dtype: int8, a_vector: 8, b_vector: 16, atom: mma_16x8x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
rows: [unpacking_16_bit_wave32]
---
# fp16 by fp8, and the reverse.
op: scaled_gemm
kernel: unpacking
needs: {vendor: nvidia}
fixed: {dtype: fp16, b_dtype: fp8, a_vector: 8, b_vector: 16, atom: mma_16x8x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
rows: [unpacking_16_bit_wave32]
---
op: scaled_gemm
kernel: unpacking
needs: {vendor: nvidia}
fixed: {dtype: fp8, b_dtype: fp16, a_vector: 16, b_vector: 8, atom: mma_16x8x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
rows: [unpacking_16_bit_wave32]
---
# MXFP4 and MXFP6, as bf16.
op: scaled_gemm
kernel: unpacking
needs: {vendor: nvidia}
fixed: {dtype: fp4, b_dtype: fp4, a_vector: 32, b_vector: 32, atom: mma_16x8x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
rows: [unpacking_16_bit_wave32]
---
op: scaled_gemm
kernel: unpacking
needs: {vendor: nvidia}
fixed: {dtype: fp6, b_dtype: fp6, a_vector: 32, b_vector: 32, atom: mma_16x8x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
rows: [unpacking_16_bit_wave32]
---
# Without instructions for fp8 and bf8, they become bf16 too.
op: scaled_gemm
kernel: unpacking
needs: {vendor: nvidia, without_atom: mma_16x8x32_f8}
fixed: {b_dtype: int4, a_vector: 16, b_vector: 32, atom: mma_16x8x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp8, bf8]}
rows: [unpacking_16_bit_wave32]
---
op: scaled_gemm
kernel: unpacking
needs: {vendor: nvidia, without_atom: mma_16x8x32_f8}
fixed: {dtype: bf8, b_dtype: bf8, a_vector: 16, b_vector: 16, atom: mma_16x8x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
rows: [unpacking_16_bit_wave32]
---
op: scaled_gemm
kernel: unpacking
needs: {vendor: nvidia, without_atom: mma_16x8x32_f8}
fixed: {dtype: fp8, b_dtype: fp8, a_vector: 16, b_vector: 16, atom: mma_16x8x16, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: double_buffer, stages: 2}
rows: [unpacking_16_bit_wave32]
---
# On the 8-bit instruction, whose types hold int4. The largest tile would spill on sm_100.
op: scaled_gemm
kernel: unpacking
needs: {atom: mma_16x8x32_f8, not_on: [sm_100]}
fixed: {b_dtype: int4, a_vector: 16, b_vector: 32, atom: mma_16x8x32_f8, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp8, bf8]}
rows:
  - {block: 128x128x64, waves: 2x4}
---
op: scaled_gemm
kernel: unpacking
needs: {atom: mma_16x8x32_f8}
fixed: {b_dtype: int4, a_vector: 16, b_vector: 32, atom: mma_16x8x32_f8, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: double_buffer, stages: 2}
sweep: {dtype: [fp8, bf8]}
rows:
  - {block: 128x64x128, waves: 4x2}
  - {block: 64x128x128, waves: 2x4}
  - {block: 64x64x128, waves: 2x2}
  - {block: 32x128x128, waves: 1x4}
  - {block: 32x64x256, waves: 1x4}
  - {block: 16x128x256, waves: 1x8}
  - {block: 16x64x256, waves: 1x4}
---
op: scaled_gemm
kernel: unpacking
needs: {atom: mma_16x8x32_f8}
fixed: {dtype: fp8, b_dtype: fp8, a_vector: 16, b_vector: 16, atom: mma_16x8x32_f8, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: async, stages: 2}
rows: [unpacking_8_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: mma_16x8x32_f8}
fixed: {dtype: bf8, b_dtype: bf8, a_vector: 16, b_vector: 16, atom: mma_16x8x32_f8, c_vector: 8, a_pack: 16, b_pack: 16, pipeline: async, stages: 2}
rows: [unpacking_8_bit]
---
# Preshuffled weights. The pads keep the reads of A from sharing banks.
op: scaled_gemm
kernel: preshuffled
needs: {vendor: nvidia}
fixed: {b_dtype: int4, atom: mma_16x8x16, a_vector: 8, c_vector: 8, a_pack: 8, a_pad: 32, pipeline: async, stages: 3}
sweep: {dtype: [fp16, bf16]}
rows: [preshuffled]
---
op: scaled_gemm
kernel: preshuffled
needs: {vendor: nvidia}
fixed: {dtype: bf16, b_dtype: int8, atom: mma_16x8x16, a_vector: 8, c_vector: 8, a_pack: 8, a_pad: 8, pipeline: async, stages: 3}
rows: [preshuffled]
---
op: scaled_gemm
kernel: preshuffled
needs: {atom: mma_16x8x32_f8}
fixed: {b_dtype: int4, atom: mma_16x8x32_f8, a_vector: 16, c_vector: 8, a_pack: 16, a_pad: 32, pipeline: async, stages: 3}
sweep: {dtype: [fp8, bf8]}
rows: [preshuffled]
---
op: scaled_gemm
kernel: preshuffled
needs: {atom: mma_16x8x32_f8}
fixed: {dtype: fp8, b_dtype: fp8, atom: mma_16x8x32_f8, a_vector: 16, c_vector: 8, a_pack: 16, a_pad: 64, pipeline: async, stages: 3}
rows: [preshuffled]
---
# Any type of B, layout, size and stride.
op: scaled_gemm
kernel: general
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16}
sweep: {dtype: [fp16, bf16, int8, fp8, bf8, fp8_fnuz, bf8_fnuz, fp6, bf6, fp4]}
rows: [general_wave32]
