#include "manual/hopper/1.inc"

// Adds up the rows of [32 * tiles, 32]. One thread produces, and a warp consumes.
__global__ void column_sums(const __grid_constant__ TensorMap map, int tiles, float* out) {
  __shared__ Panel<float, 32> ring[2];
  __shared__ Pipeline<2> pipeline;
  if (threadIdx.x == 0) pipeline.init(1, 32);
  __syncthreads();

  Pipeline<2>::Cursor at;
  if (threadIdx.x == 32) {
    for (int row = 0; row < 32 * tiles; row += 32) {
#include "manual/hopper/3.inc"
    }
  } else if (threadIdx.x < 32) {
    float sum = 0;
    const auto use = [&](Panel<float, 32>& tile) {
      for (int row = 0; row < 32; ++row) sum += tile(row, threadIdx.x);
    };
    for (int tile = 0; tile < tiles; ++tile) {
#include "manual/hopper/4.inc"
    }
    out[threadIdx.x] = sum;
  }
}
