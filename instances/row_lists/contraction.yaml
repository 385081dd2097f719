# yaml-language-server: $schema=../../schemas/family.schema.json
# Rows that the contractions of several vendors use.
row_lists:
  contraction_fp32_in_16_bits:
    - {block: 128x64x32, waves: 4x2, blocks_per_unit: 1, a_vector: 4, b_vector: 4, c_vector: 4, pipeline: double_buffer, stages: 2}
    - {block: 64x32x32, waves: 4x1, blocks_per_unit: 2, a_vector: 1, b_vector: 1, c_vector: 1, pipeline: prefetch, stages: 1, epilogue: direct, offset_bits: 64}
  contraction_complex_and_fp64_in_fp32:
    - {dtype: cfp32, a_pack: 2, b_pack: 2}
    - {dtype: fp64, compute_type: fp32, a_pack: 4, b_pack: 4}
  contraction_any_strides_32_bit:
    - {dtype: fp32, a_pack: 4, b_pack: 4}
    - {dtype: cfp32, a_pack: 2, b_pack: 2}
    - {dtype: fp64, compute_type: fp32, a_pack: 4, b_pack: 4}
  contraction_any_strides_64_bit:
    - {dtype: fp64, a_pack: 2, b_pack: 2}
    - {dtype: cfp64, a_pack: 1, b_pack: 1}
