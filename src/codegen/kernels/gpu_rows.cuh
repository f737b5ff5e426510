#pragma once

// How the threads of a block share a tile.

#include "codegen/kernels/gpu.cuh"
#include "codegen/kernels/rows.cuh"

namespace outlive::generated::rows {

constexpr int tile_warps = tile_threads / 32;

struct Sums {
  u32 before;  // Over the threads before this one.
  u32 total;
};

// It holds one barrier, and `slots` may be used again after the next.
INLINE Sums sum_across_block(u32 x, u32 (&slots)[tile_warps]) {
  Sums sums{0, 0};
  UNROLL(5)
  for (int step = 1; step < 32; step *= 2) {
    const u32 other = __shfl_xor_sync(~0U, x, step);
    if ((threadIdx.x & step) != 0) sums.before += other;
    x += other;
  }
  if (threadIdx.x % 32 == 0) slots[threadIdx.x / 32] = x;
  __syncthreads();
  UNROLL(8)
  for (u32 warp = 0; warp < tile_warps; ++warp) {
    if (warp < threadIdx.x / 32) sums.before += slots[warp];
    sums.total += slots[warp];
  }
  return sums;
}

template <class Whole>
INLINE bool can_hold(const void* address) {
  return reinterpret_cast<u64>(address) % alignof(Whole) == 0;
}

// A thread's own run of elements, in wide loads if it can. Those from `count` on are 0.
template <class Word>
INLINE Pack<Word, thread_items> load_run(const Word* from, i64 count) {
  using Run = Pack<Word, thread_items>;
  if (count >= thread_items && can_hold<Run>(from)) return load<thread_items>(from);
  Run run;
  UNROLL(16)
  for (int i = 0; i < thread_items; ++i) run.at[i] = i < count ? from[i] : Word(0);
  return run;
}

}  // namespace outlive::generated::rows
