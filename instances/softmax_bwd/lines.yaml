# yaml-language-server: $schema=../../schemas/family.schema.json
op: softmax_bwd
kernel: lines
needs: {}
sweep: {dtype: [fp16, bf16, fp32]}
rows: [lines_in_registers, streamed_lines]
---
# The 64 KiB of AMD's targets hold hardly more of two inputs than a block's registers do.
op: softmax_bwd
kernel: lines
needs: {vendor: nvidia}
sweep: {dtype: [fp16, bf16, fp32]}
rows: [lines_in_shared_memory]
---
op: softmax_bwd
kernel: lines
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16, fp32]}
rows: [lines_in_clusters]
