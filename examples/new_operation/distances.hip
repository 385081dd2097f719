// A block computes TILE x TILE distances, and each of its threads ROWS of one column.
#include <hip/hip_runtime.h>

constexpr int STEP = 16;

__global__ void tiled(const float* __restrict__ x, const float* __restrict__ y,
                      float* __restrict__ d, int m, int n, int k) {
  __shared__ float xs[TILE][STEP + 1], ys[TILE][STEP + 1];
  const int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
  const int thread = threadIdx.y * TILE + threadIdx.x;
  float sums[ROWS] = {};
  for (int start = 0; start < k; start += STEP) {
    for (int i = thread; i < TILE * STEP; i += TILE * TILE / ROWS) {
      const int row = i / STEP, column = start + i % STEP;
      xs[row][i % STEP] = top + row < m && column < k ? x[size_t(top + row) * k + column] : 0;
      ys[row][i % STEP] = left + row < n && column < k ? y[size_t(left + row) * k + column] : 0;
    }
    __syncthreads();
    for (int j = 0; j < STEP; ++j) {
      for (int r = 0; r < ROWS; ++r) {
        const float difference = xs[threadIdx.y * ROWS + r][j] - ys[threadIdx.x][j];
        sums[r] += difference * difference;
      }
    }
    __syncthreads();
  }
  for (int r = 0; r < ROWS; ++r) {
    const int row = top + threadIdx.y * ROWS + r, column = left + threadIdx.x;
    if (row < m && column < n) d[size_t(row) * n + column] = sqrtf(sums[r]);
  }
}
