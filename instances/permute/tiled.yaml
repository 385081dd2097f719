# yaml-language-server: $schema=../../schemas/family.schema.json
op: permute
kernel: tiled
needs: {}
sweep: {dtype: [fp16, bf16, fp32, fp64]}
rows:
  - {block_kib: 4}  # Small tensors, which need more blocks.
  - {block_kib: 8}
  - {block_kib: 16}
  - {block_kib: 32}
  - {block_kib: 16, offset_bits: 64}
