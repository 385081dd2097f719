# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  aligned_channels:
    - {threads: 128}
    - {threads: 256}
    - {threads: 128, rows: 2}
    - {threads: 256, rows: 4}
    - {threads: 256, bakes: nothing}
    - {threads: 256, slices: 8}  # Large windows, such as global pooling.
    - {threads: 256, slices: 64}
    - {threads: 256, offset_bits: 64}
---
# Channels that are a multiple of 8.
op: pool_fwd
kernel: direct
needs: {}
fixed: {vector: 8}
sweep: {dtype: [fp16, bf16]}
rows: [aligned_channels]
---
# A multiple of 4.
op: pool_fwd
kernel: direct
needs: {}
fixed: {dtype: fp32, vector: 4}
rows: [aligned_channels]
---
# A multiple of 8.
op: pool_fwd
kernel: direct
needs: {}
fixed: {vector: 8}
sweep: {dtype: [int8, fp8, fp8_fnuz]}
rows:
  - {threads: 256}
  - {threads: 128, vector: 16}
  - {threads: 256, slices: 8}
---
# Any channels, and NCHW.
op: pool_fwd
kernel: direct
needs: {}
fixed: {threads: 256, vector: 1}
sweep: {dtype: [fp16, bf16, fp32, int8, fp8, fp8_fnuz]}
rows:
  - {rows: 4}
  - {slices: 16}
  - {bakes: nothing, offset_bits: 64}
