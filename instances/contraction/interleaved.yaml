# yaml-language-server: $schema=../../schemas/family.schema.json
op: contraction
kernel: tiled
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16}
fixed: {scheduler: interleaved, layout: kk, atom: mfma_16x16x16, pipeline: prefetch, stages: 1, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows: [interleaved_cdna]
---
op: contraction
kernel: tiled
needs: {atom: mfma_32x32x16}
fixed: {scheduler: interleaved, layout: kk, atom: mfma_16x16x32, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {dtype: [fp16, bf16]}
rows: [interleaved_cdna]
---
op: contraction
kernel: tiled
needs: {vendor: amd, wave_size: 32}
fixed: {scheduler: interleaved, layout: kk, pipeline: double_buffer, stages: 2, a_vector: 8, b_vector: 8, c_vector: 8, a_pack: 8, b_pack: 8}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows: [interleaved_rdna]
