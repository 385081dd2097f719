# yaml-language-server: $schema=../../schemas/family.schema.json
# Rows that the scaled GEMMs of several architectures use.
row_lists:
  unpacking_16_bit_wave32:
    - {block: 128x128x64, waves: 2x4}
    - {block: 128x64x64, waves: 4x2}
    - {block: 64x128x64, waves: 2x4}
    - {block: 64x64x64, waves: 2x2}
    - {block: 32x128x64, waves: 1x4}
    - {block: 32x64x128, waves: 1x4}
    - {block: 16x128x128, waves: 1x8}
    - {block: 16x64x128, waves: 1x4}
  general_wave32:
    - {block: 64x64x32, waves: 2x4}
    - {block: 128x64x32, waves: 4x2}
  preshuffled_rdna:
    - {block: 16x64x128, waves: 1x4}
    - {block: 16x128x128, waves: 1x8}
    - {block: 32x128x128, waves: 1x8}
    - {block: 64x128x128, waves: 1x8}
