# yaml-language-server: $schema=../../schemas/family.schema.json
op: fmha_bwd
kernel: hopper
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {head: 64, block_queries: 128, stages: 2, key_stages: 2}
  - {head: 64, block_queries: 64, stages: 4, key_stages: 2}
  - {head: 128, block_queries: 64, stages: 3}
