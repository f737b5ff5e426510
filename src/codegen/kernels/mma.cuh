#pragma once

// The instructions by which one warp uses the tensor cores, from compute capability 8.0 on. A word
// holds two 16-bit elements, the first in its low half. Below, `group` is the thread's lane / 4 and
// `pair` is 2 * (lane % 4).

#include "codegen/kernels/gpu.cuh"

// Elsewhere, whoever emulates a GPU defines these.
#ifdef __CUDACC_RTC__
namespace outlive::generated::mma {

INLINE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Adds the product of a [16, 16] and b [16, 8] to `sums` [16, 8], as one run of
// math/tensor_core.hpp. The whole warp calls it. Each word, or each two sums, start at:
//
//   a     (group, pair)  (group + 8, pair)  (group, pair + 8)  (group + 8, pair + 8)
//   b     (pair, group)  (pair + 8, group)
//   sums  (group, pair)  (group + 8, pair)
template <class T>
INLINE void multiply_add(f32 (&sums)[4], const u32 (&a)[4], u32 b_low, u32 b_high) {
  static_assert(is_half<T>);
#define OUTLIVE_MMA(types)                                                  \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." types               \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "        \
               "{%0, %1, %2, %3};"                                          \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
  if constexpr (is<T, f16>) {
    OUTLIVE_MMA("f16.f16");
  } else {
    OUTLIVE_MMA("bf16.bf16");
  }
#undef OUTLIVE_MMA
}

// Loads four matrices of 8 by 8 from shared memory. Each lane points to the 16 aligned bytes of row
// lane % 8 of matrix lane / 8. Of each matrix a thread gets the word at (group, pair), or if
// `transposed` the elements (pair, group) and (pair + 1, group). The whole warp calls it.
template <bool transposed = false>
INLINE void load_matrices(u32 (&to)[4], const void* row) {
#define OUTLIVE_LOAD(how)                                                                \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                      \
               : "r"(shared_address(row))                                                \
               : "memory")
  if constexpr (transposed) {
    OUTLIVE_LOAD(".trans");
  } else {
    OUTLIVE_LOAD("");
  }
#undef OUTLIVE_LOAD
}

// Starts to copy 4, 8 or 16 aligned bytes from global to shared memory. Unless `exists`, it reads
// nothing and writes zeros.
template <int bytes = 16>
INLINE void copy_async(void* shared, const void* global, bool exists = true) {
#define OUTLIVE_COPY(cache)                                                                 \
  asm volatile("cp.async." cache                                                            \
               ".shared.global.L2::128B [%0], [%1], %2, %3;" ::"r"(shared_address(shared)), \
               "l"(__cvta_generic_to_global(global)), "n"(bytes), "r"(exists ? bytes : 0)   \
               : "memory")
  if constexpr (bytes == 16) {  // Only this size can pass by the L1 cache.
    OUTLIVE_COPY("cg");
  } else {
    OUTLIVE_COPY("ca");
  }
#undef OUTLIVE_COPY
}

// Makes a group of this thread's copies since the last one.
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the `pending` latest. Other threads see what they
// copied after a barrier.
template <int pending = 0>
INLINE void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

using generated::rounded_pair;

}  // namespace outlive::generated::mma
#endif
