# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  microscaled_tiles:
    - {block: 256x128x128, waves: 2x2, atom: mfma_32x32x64_scaled}
    - {block: 128x256x128, waves: 2x2, atom: mfma_32x32x64_scaled}
    - {block: 128x128x256, waves: 2x2}
    - {block: 128x64x256, waves: 2x2}
    - {block: 64x128x256, waves: 2x2}
    - {block: 64x64x256, waves: 2x2}
    - {block: 32x128x256, waves: 1x4}
    - {block: 32x64x512, waves: 1x4}
---
# gfx950's scaled instructions.
op: scaled_gemm
kernel: microscaled
needs: {atom: mfma_32x32x64_scaled}
fixed: {dtype: fp8, atom: mfma_16x16x128_scaled, c_vector: 8, pipeline: async, stages: 2}
sweep: {b_dtype: [fp8, fp4]}
rows: [microscaled_tiles]
---
op: scaled_gemm
kernel: microscaled
needs: {atom: mfma_32x32x64_scaled}
fixed: {dtype: bf8, b_dtype: bf8, atom: mfma_16x16x128_scaled, c_vector: 8, pipeline: async, stages: 2}
rows: [microscaled_tiles]
---
op: scaled_gemm
kernel: microscaled
needs: {atom: mfma_32x32x64_scaled}
fixed: {dtype: fp6, b_dtype: fp6, atom: mfma_16x16x128_scaled, c_vector: 8, pipeline: async, stages: 2}
rows: [microscaled_tiles]
---
op: scaled_gemm
kernel: microscaled
needs: {atom: mfma_32x32x64_scaled}
fixed: {dtype: bf6, b_dtype: bf6, atom: mfma_16x16x128_scaled, c_vector: 8, pipeline: async, stages: 2}
rows: [microscaled_tiles]
---
op: scaled_gemm
kernel: microscaled
needs: {atom: mfma_32x32x64_scaled}
fixed: {dtype: fp4, b_dtype: fp4, atom: mfma_16x16x128_scaled, c_vector: 8, pipeline: async, stages: 2}
rows: [microscaled_tiles]
