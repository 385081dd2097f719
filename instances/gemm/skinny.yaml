# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  cdna_tiles:
    - {block: 16x16x128, waves: 8}
    - {block: 16x32x128, waves: 4}
---
# A few rows. A narrow B needs narrow tiles and many waves along K to fill the device. A wide one
# reads A less often with wide tiles.
op: gemm
kernel: skinny
needs: {vendor: nvidia}
fixed: {atom: mma_16x8x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 8x16x64, waves: 16, blocks_per_unit: 2}
  - {block: 8x16x128, waves: 8, blocks_per_unit: 3}
  - {block: 8x32x128, waves: 4, blocks_per_unit: 4}
  - {block: 16x16x128, waves: 8, blocks_per_unit: 2}
  - {block: 16x32x128, waves: 8}
  - {block: 16x64x64, waves: 4, blocks_per_unit: 3}
---
op: gemm
kernel: skinny
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16}
fixed: {atom: mfma_16x16x16}
sweep: {dtype: [fp16, bf16]}
rows: [cdna_tiles]
---
op: gemm
kernel: skinny
needs: {atom: mfma_16x16x32}
fixed: {atom: mfma_16x16x32}
sweep: {dtype: [fp16, bf16]}
rows: [cdna_tiles]
---
op: gemm
kernel: skinny
needs: {vendor: amd, wave_size: 32}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {block: 16x16x64, waves: 8}
  - {block: 16x32x64, waves: 4}
