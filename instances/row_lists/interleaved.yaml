# yaml-language-server: $schema=../../schemas/family.schema.json
# Tiles for the interleaved scheduler. An operand that is transposed on its way to LDS needs an
# extent that is a power of two, or else some waves skip its last stores by a branch.
row_lists:
  interleaved_cdna:
    - {block: 256x128x64, waves: 4x2, blocks_per_unit: 1}
    - {block: 128x128x64, waves: 2x2, blocks_per_unit: 2}
  interleaved_rdna:
    - {block: 128x128x32, waves: 4x2, blocks_per_unit: 2}
---
# Layers of usual sizes give a number of tiles of 128 or 256 rows that fills 304 CUs badly.
row_lists:
  interleaved_304_units:
    - {block: 192x256x64, waves: 2x4, blocks_per_unit: 1}
    - {block: 192x128x64, waves: 2x2, blocks_per_unit: 1}
    - {block: 192x64x64, waves: 4x1, blocks_per_unit: 2}
    - {block: 96x128x64, waves: 2x2, blocks_per_unit: 2}
---
row_lists:
  interleaved_8_bit:
    - {block: 256x128x128, waves: 4x2, blocks_per_unit: 1}
    - {block: 128x128x128, waves: 2x2, blocks_per_unit: 2}
