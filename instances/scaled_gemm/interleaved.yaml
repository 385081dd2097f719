# yaml-language-server: $schema=../../schemas/family.schema.json
# For scales that do not change along K.
op: scaled_gemm
kernel: unpacking
needs: {fp8: fp8_fnuz}
fixed: {scheduler: interleaved, layout: mk_nk, dtype: fp8_fnuz, b_dtype: fp8_fnuz, atom: mfma_16x16x32_f8, pipeline: prefetch, stages: 1, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
rows: [interleaved_8_bit]
---
op: scaled_gemm
kernel: unpacking
needs: {atom: mfma_16x16x32_f8, fp8: fp8}
fixed: {scheduler: interleaved, layout: mk_nk, dtype: fp8, b_dtype: fp8, atom: mfma_16x16x32_f8, pipeline: prefetch, stages: 1, a_vector: 16, b_vector: 16, c_vector: 8, a_pack: 16, b_pack: 16}
rows: [interleaved_8_bit]
