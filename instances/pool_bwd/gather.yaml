# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  gradient_blocks:
    - {threads: 128}
    - {threads: 256}
    - {threads: 256, offset_bits: 64}
---
# Channels that are a multiple of 8, or in NCHW such a width.
op: pool_bwd
kernel: gather
needs: {}
fixed: {vector: 8}
sweep: {dtype: [fp16, bf16]}
rows: [gradient_blocks]
---
# Any other size.
op: pool_bwd
kernel: gather
needs: {}
sweep: {dtype: [fp16, bf16, fp32], vector: [4, 2, 1]}
rows: [gradient_blocks]
