# yaml-language-server: $schema=../../schemas/family.schema.json
row_lists:
  cdna_tiles:
    - {block: 16x32x128, waves: 8}
    - {block: 16x64x128, waves: 4}
---
# A few rows. A narrow B needs many waves along K to fill the device; a wide one reads A less often
# with wide tiles.
op: scaled_gemm
kernel: skinny
needs: {vendor: nvidia}
fixed: {b_dtype: int4, atom: mma_16x8x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 8x32x128, waves: 16}
  - {block: 8x64x128, waves: 4, blocks_per_unit: 3}
  - {block: 16x32x128, waves: 16}
  - {block: 16x32x128, waves: 4, blocks_per_unit: 4}
  - {block: 16x64x128, waves: 4, blocks_per_unit: 2}
  - {block: 32x32x128, waves: 8}
---
# The widest tile that the registers hold.
op: scaled_gemm
kernel: skinny
targets: [sm_90a]
fixed: {b_dtype: int4, atom: mma_16x8x16}
sweep: {dtype: [fp16, bf16]}
rows:
  - {block: 16x112x128, waves: 4, blocks_per_unit: 2}
---
op: scaled_gemm
kernel: skinny
needs: {vendor: nvidia}
fixed: {dtype: bf16, b_dtype: int8, atom: mma_16x8x16}
rows:
  - {block: 16x32x128, waves: 12}
  - {block: 16x64x128, waves: 4, blocks_per_unit: 2}
---
op: scaled_gemm
kernel: skinny
needs: {vendor: amd, wave_size: 64, without_atom: mfma_32x32x16}
fixed: {b_dtype: int4, atom: mfma_16x16x16}
sweep: {dtype: [fp16, bf16]}
rows: [cdna_tiles]
---
op: scaled_gemm
kernel: skinny
needs: {atom: mfma_16x16x32}
fixed: {b_dtype: int4, atom: mfma_16x16x32}
sweep: {dtype: [fp16, bf16]}
rows: [cdna_tiles]
---
op: scaled_gemm
kernel: skinny
needs: {vendor: amd, wave_size: 32}
fixed: {b_dtype: int4}
sweep: {atom: [wmma_16x16x16_gfx11, wmma_16x16x16_gfx12], dtype: [fp16, bf16]}
rows:
  - {block: 16x16x128, waves: 8}
  - {block: 16x32x128, waves: 4}
