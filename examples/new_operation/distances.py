"""A new operation, with a plain HIP or CUDA kernel. Run this file to tune that kernel."""

import numpy as np

import ckprof
from ckprof.extend import hip_kernel, operation


@operation(
    sizes={"m": 2000, "n": 3000, "k": 100},
    inputs={"x": "m, k", "y": "n, k"},
    outputs={"d": "m, n"},
    flop="3 * m * n * k",
)
def distances(x, y):
    """The Euclidean distance between each row of x and each row of y."""
    return np.sqrt(np.abs((x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T))


hip_kernel(
    distances,
    "distances.hip",
    tune={"TILE": [16, 32, 64], "ROWS": [1, 4, 8]},
    restrict="64 <= TILE * TILE // ROWS <= 1024",
    grid="cdiv(n, TILE), cdiv(m, TILE)",
    block="TILE, TILE // ROWS",
)

if __name__ == "__main__":
    ckprof.profile(distances(), table=True)
