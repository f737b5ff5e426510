#pragma once

// What lets a kernel start while those before it still run, from compute capability 9.0 on. CUDA
// calls that a programmatic dependent launch.

#include "codegen/kernels/elements.cuh"

namespace outlive::generated {

#ifdef __CUDACC_RTC__

// Has so many `bytes` of each row brought into the L2 cache. That changes no value, so it may come
// before the wait, whatever the earlier kernels write. All three numbers are multiples of 16.
template <int rows, i64 pitch, int bytes>
INLINE void prefetch(const void* first) {
  const auto request = [first](i64 offset, int size) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                     __cvta_generic_to_global(first) + offset),
                 "r"(size));
  };
  constexpr unsigned most_blocks = 128;  // Later ones may start too late.
  constexpr int piece = 16 << 10;
  constexpr unsigned pieces = (bytes + piece - 1) / piece;
  if constexpr (rows * pieces == 1) {
    if (blockIdx.x == 0 && threadIdx.x == 0) request(0, bytes);
  } else {
    const unsigned blocks = lesser(gridDim.x, most_blocks);
    if (blockIdx.x >= blocks) return;
#pragma unroll 1
    for (unsigned i = blockIdx.x + threadIdx.x * blocks; i < rows * pieces;
         i += blocks * blockDim.x) {
      const int offset = i % pieces * piece;
      request(i / pieces * pitch + offset, lesser(piece, bytes - offset));
    }
  }
}

INLINE void prefetch_map(const void* tensor_map) {
  if (threadIdx.x == 0) asm volatile("prefetch.tensormap [%0];" ::"l"(tensor_map));
}

// Those may start once every block has called this, or has ended.
INLINE void admit_later_kernels() { asm volatile("griddepcontrol.launch_dependents;"); }

// It returns once they have ended, and what they wrote can be read.
INLINE void await_earlier_kernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

#else

template <int rows, i64 pitch, int bytes>
INLINE void prefetch(const void*) {}
INLINE void admit_later_kernels() {}
INLINE void await_earlier_kernels() {}

#endif

}  // namespace outlive::generated
