op: gemm
kernel: few_rows
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1151, gfx1201, sm_80]
sweep: {dtype: [fp16, bf16], rows: [1, 4]}
rows:
  - {waves: 4, vector: 8}
  - {waves: 8, vector: 1}  # Any K.
