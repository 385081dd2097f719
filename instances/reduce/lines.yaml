# yaml-language-server: $schema=../../schemas/family.schema.json
op: reduce
kernel: lines
needs: {}
sweep: {dtype: [fp16, bf16, fp32, fp64]}
rows: [streamed_lines]
