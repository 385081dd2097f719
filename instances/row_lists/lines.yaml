# yaml-language-server: $schema=../../schemas/family.schema.json
# Rows that normalisations, softmax and reductions share.
row_lists:
  # Lines that one block holds while it reduces them. Narrow blocks hold longer columns.
  lines_in_registers:
    - {schedule: registers, threads: 128, loads: 4}
    - {schedule: registers, threads: 256, loads: 2}
    - {schedule: registers, threads: 256, loads: 4, row_bytes: 128}
    - {schedule: registers, threads: 256, loads: 8, row_bytes: 64}
    - {schedule: registers, threads: 512, loads: 2}
    - {schedule: registers, threads: 512, loads: 4, row_bytes: 64}
    - {schedule: registers, threads: 512, loads: 8, row_bytes: 32}
  lines_in_shared_memory:
    - {schedule: shared, threads: 256, loads: 4, row_bytes: 64}
    - {schedule: shared, threads: 512, loads: 4, row_bytes: 32}
  # Lines of any length.
  streamed_lines:
    - {schedule: cache, threads: 256, loads: 4, row_bytes: 128}
    - {schedule: cache, threads: 512, loads: 4, row_bytes: 64}
    - {schedule: split, threads: 256, loads: 4}
    - {schedule: split, threads: 256, loads: 4, oversubscription: 4}
    - {schedule: split, threads: 256, loads: 8, row_bytes: 512}
    - {schedule: cache, threads: 256, loads: 4, offset_bits: 64}
    - {schedule: split, threads: 256, loads: 4, offset_bits: 64}
  # Lines that the blocks of a cluster hold together.
  lines_in_clusters:
    - {schedule: registers, threads: 256, loads: 8, cluster: 2, row_bytes: 64}
    - {schedule: registers, threads: 256, loads: 8, cluster: 4, row_bytes: 64}
    - {schedule: registers, threads: 512, loads: 8, cluster: 8, row_bytes: 64}
    - {schedule: shared, threads: 256, loads: 4, cluster: 2, row_bytes: 64}
    - {schedule: shared, threads: 256, loads: 4, cluster: 4, row_bytes: 64}
    - {schedule: shared, threads: 256, loads: 4, cluster: 8, row_bytes: 64}
    - {schedule: shared, threads: 512, loads: 4, cluster: 8, row_bytes: 64}
