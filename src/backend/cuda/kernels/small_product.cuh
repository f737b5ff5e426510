// A product so small that it waits mostly for memory's latency. So a block fetches all that it
// needs at once.

#include "backend/cuda/kernels/small_product.hpp"

using outlive::detail::cuda::SmallProduct;

__global__ void small_product(const __grid_constant__ SmallProduct p) {
  constexpr int tile = SmallProduct::tile;
  constexpr int depth = SmallProduct::max_extent;
  __shared__ float left[tile][depth + 1];  // A warp reads two rows, which the 1 puts in two banks.
  __shared__ float right[depth][tile];
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  const int row = blockIdx.y * tile + y;
  const int column = blockIdx.x * tile + x;
#pragma unroll
  for (int start = 0; start < depth; start += tile) {
    left[y][start + x] = row < p.m && start + x < p.k ? p.a(row, start + x) : 0;
    right[start + y][x] = column < p.n && start + y < p.k ? p.b(start + y, column) : 0;
  }
  __syncthreads();
  if (row >= p.m || column >= p.n) return;
  float sum = 0;
#pragma unroll 8
  for (int i = 0; i < p.k; ++i) sum = fmaf(left[y][i], right[i][x], sum);
  float& out = p.c(row, column);
  out = p.beta == 0 ? p.alpha * sum : fmaf(p.alpha, sum, p.beta * out);
}
