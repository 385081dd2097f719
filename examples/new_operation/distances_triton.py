"""A Triton kernel for the same operation. Run this file to tune both kernels in one table."""

import triton
import triton.language as tl
from distances import distances

import ckprof
from ckprof.extend import triton_kernel


@triton.jit
def outer(x, y, d, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr):  # noqa: N803
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for j in range(k):
        xs = tl.load(x + rows * k + j, rows < m)
        ys = tl.load(y + columns * k + j, columns < n)
        differences = xs[:, None] - ys[None, :]
        sums += differences * differences
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(d + rows[:, None] * n + columns[None, :], tl.sqrt(sums), inside)


triton_kernel(
    distances,
    outer,
    tune={"ROWS": [32, 64], "COLUMNS": [64, 128], "num_warps": [2, 4]},
    restrict="max(m * n, m * k, n * k) < 2**31",
    grid="cdiv(n, COLUMNS), cdiv(m, ROWS)",
)

if __name__ == "__main__":
    ckprof.profile(distances(), table=True)
