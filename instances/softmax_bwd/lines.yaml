# yaml-language-server: $schema=../../schemas/family.schema.json
op: softmax_bwd
kernel: lines
needs: {}
sweep: {dtype: [fp16, bf16, fp32]}
rows: [lines_in_registers, lines_in_shared_memory, streamed_lines]
---
op: softmax_bwd
kernel: lines
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16, fp32]}
rows: [lines_in_clusters]
