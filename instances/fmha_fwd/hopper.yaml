# yaml-language-server: $schema=../../schemas/family.schema.json
op: fmha_fwd
kernel: hopper
needs: {atom: wgmma_64xNx16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {head: 64, head_v: 64, block: 128x128, stages: 6, queries: registers, query_stages: 2}
  - {head: 64, head_v: 64, block: 192x128, stages: 6, query_stages: 2}
  # Short sequences: the tile that wastes the fewest rows and keys wins.
  - {head: 64, head_v: 64, block: 128x80, stages: 6, queries: registers, query_stages: 2}
  - {head: 64, head_v: 64, block: 192x96, stages: 6, queries: registers, query_stages: 2}
  - {head: 96, head_v: 96, block: 128x128, stages: 6, queries: registers, cluster: 2}
  - {head: 128, head_v: 128, block: 128x128, stages: 5, queries: registers}
  - {head: 128, head_v: 128, block: 128x128, stages: 4, query_stages: 2, cluster: 2}
  - {head: 128, head_v: 128, block: 192x80, stages: 6, cluster: 2}
  - {head: 192, head_v: 128, block: 128x96, stages: 4}
  - {head: 192, head_v: 192, block: 128x96, stages: 4}
  - {head: 256, head_v: 256, block: 128x64, stages: 4}
  # Decoding: what counts is keeping loads of K and V in flight.
  - {head: 64, head_v: 64, block: 64x128, stages: 12}
  - {head: 128, head_v: 128, block: 64x128, stages: 6}
  # Decoding a small batch, where a second launch would be a large part of the time.
  - {head: 64, head_v: 64, block: 64x128, stages: 12, combine: cluster}
  - {head: 128, head_v: 128, block: 64x128, stages: 6, combine: cluster}
