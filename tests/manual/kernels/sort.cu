#include "direction.hpp"

// Each thread counts the elements that come before its own.
__global__ void sort(float* rows, long stride, Direction direction) {
  float* row = rows + blockIdx.x * stride;
  const float own = row[threadIdx.x];
  int place = 0;
  for (unsigned i = 0; i < row_length; ++i)
    place += row[i] < own || (row[i] == own && i < threadIdx.x);
  __syncthreads();
  row[direction == Direction::up ? place : row_length - 1 - place] = own;
}

#include "manual/kernels/3.inc"
