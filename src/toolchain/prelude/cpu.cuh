// Compiled with every CPU kernel: as much of CUDA C++ as a kernel needs whose threads do not
// cooperate. The threads of a block run one after another; blocks may run side by side.

#include <string.h>

// These take as long to parse as one of Outlive's own kernels takes to compile.
#ifndef OUTLIVE_MINIMAL
#include <math.h>
#include <stdio.h>

#include <utility>
#endif

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
#define __shared__ _Pragma("GCC error \"the cpu backend has no shared memory\"")
#define __syncthreads() _Pragma("GCC error \"on the cpu backend, threads cannot synchronise\"")

struct uint3 {
  unsigned x, y, z;
};

static thread_local uint3 gridDim, blockDim, blockIdx, threadIdx;

[[noreturn]] inline void __trap() { __builtin_trap(); }

template <class T>
T atomicAdd(T* address, decltype(T()) value) {
  T old;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  for (T sum = old + value;
       !__atomic_compare_exchange(address, &old, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED);) {
    sum = old + value;
  }
  return old;
}

namespace outlive_prelude {

template <class T>
T next_argument(const char* arguments, size_t& offset) {
  struct {
    char bytes[sizeof(T)];
  } raw;
  offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T);
  memcpy(&raw, arguments + offset, sizeof raw);
  offset += sizeof raw;
  return __builtin_bit_cast(T, raw);
}

template <auto kernel>
struct Blocks {
  template <class... Parameters>
  Blocks(size_t first, size_t last, Parameters... arguments) {
    for (size_t block = first; block < last; ++block) {
      blockIdx = {unsigned(block % gridDim.x), unsigned(block / gridDim.x % gridDim.y),
                  unsigned(block / gridDim.x / gridDim.y)};
      for (unsigned z = 0; z < blockDim.z; ++z) {
        for (unsigned y = 0; y < blockDim.y; ++y) {
          for (unsigned x = 0; x < blockDim.x; ++x) {
            threadIdx = {x, y, z};
            kernel(arguments...);
          }
        }
      }
    }
  }
};

template <auto kernel, class... Parameters>
void run(void (*)(Parameters...), const unsigned* grid, const unsigned* block,
         [[maybe_unused]] const char* arguments, size_t first, size_t last) {
  gridDim = {grid[0], grid[1], grid[2]};
  blockDim = {block[0], block[1], block[2]};
  [[maybe_unused]] size_t offset = 0;
  // Braces read the arguments from left to right.
  Blocks<kernel>{first, last, next_argument<Parameters>(arguments, offset)...};
}

}  // namespace outlive_prelude
