#pragma once

/// \file
/// This is shared memory, as the copy engine and the tensor cores see it.

namespace outlive::hopper {

namespace detail {
using BarrierWord = unsigned long;  // `cuda::std::uint64_t`, without its header.

template <class T, class Other>
constexpr bool is_same = false;
template <class T>
constexpr bool is_same<T, T> = true;

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}
}  // namespace detail

/// Returns the launch's dynamic shared memory, aligned for a Panel. It traps if that is too small
/// for a `T`.
template <class T>
__device__ T& dynamic_shared() {
  extern __shared__ __align__(1024) unsigned char outlive_dynamic_shared[];
  unsigned size;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
  if (size < sizeof(T)) __trap();
  return *reinterpret_cast<T*>(outlive_dynamic_shared);
}

/// Rows of 128 bytes, laid out as a box of a tensor map with `Swizzle::bytes128`.
template <class T, int rows>
struct alignas(1024) Panel {
  static_assert(rows % 8 == 0, "the swizzle repeats every 8 rows");
  static constexpr int columns = 128 / sizeof(T);

  /// Returns an element, from where the swizzle has put it.
  __device__ T& operator()(int row, int column) {
    return elements[row][column ^ (row % 8 * (columns / 8))];
  }

  T elements[rows][columns];
};

/// Shows this thread's stores in shared memory to later bulk copies and to `mma`. Each thread that
/// stored calls it, and then meets the thread that starts the copy at some barrier.
__device__ inline void fence_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

}  // namespace outlive::hopper
