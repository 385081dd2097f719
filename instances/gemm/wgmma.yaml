# yaml-language-server: $schema=../../schemas/family.schema.json
# wgmma behind cp.async: split-K, stream-K and fused epilogues at Hopper's matrix rate.
op: gemm
kernel: tiled
needs: {atom: wgmma_64xNx16}
fixed: {atom: wgmma_64xNx16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4, blocks_per_unit: 1}
  - {block: 128x128x64, waves: 8x1, stages: 3, blocks_per_unit: 2}
  - {block: 128x128x64, waves: 8x1, stages: 3, blocks_per_unit: 2, reduction: atomic}
---
op: gemm
kernel: tiled
needs: {atom: wgmma_64xNx16}
fixed: {layout: mk_nk, atom: wgmma_64xNx16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 128x128x64, waves: 8x1, stages: 6, blocks_per_unit: 1}
  - {block: 64x128x64, waves: 4x1, stages: 4, blocks_per_unit: 2}  # Few rows.
  - {block: 64x64x64, waves: 4x1, stages: 6, blocks_per_unit: 2}
  - {block: 128x128x64, waves: 8x1, stages: 3, blocks_per_unit: 2, c_vector: 1}  # An odd N.
---
op: gemm
kernel: stream_k
needs: {atom: wgmma_64xNx16}
fixed: {atom: wgmma_64xNx16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8, pipeline: async}
sweep: {dtype: [fp16, bf16], layout: [mk_nk, mk_kn, km_kn, km_nk]}
rows:
  - {block: 128x256x64, waves: 8x1, stages: 4, blocks_per_unit: 1}
  - {block: 128x128x64, waves: 8x1, stages: 3, blocks_per_unit: 2}
---
op: gemm
kernel: stream_k
needs: {atom: wgmma_64xNx16}
fixed: {layout: mk_nk, atom: wgmma_64xNx16, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 64x128x64, waves: 4x1, pipeline: async, stages: 4, blocks_per_unit: 2}
