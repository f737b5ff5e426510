#pragma once

// Copies that go on while the thread does. As in memcpy, the destination comes first.

#include <outlive/hopper/barrier.cuh>

namespace outlive::hopper {

// cp.async: each thread copies a few bytes from global to shared memory.

/// Both addresses are aligned to `bytes`.
template <int bytes>
__device__ void copy_async(void* shared, const void* global) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16, "cp.async moves 4, 8 or 16 bytes");
  const unsigned to = detail::shared_address(shared);
  const auto from = __cvta_generic_to_global(global);
  if constexpr (bytes == 16) {  // Only this size can pass by the L1 cache.
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from), "n"(bytes)
                 : "memory");
  }
}

/// Makes a group of this thread's copies since the last one.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this thread's groups but the `pending` latest.
template <int pending = 0>
__device__ void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

/// Instead of a group: makes one arrival when this thread's copies so far have landed.
__device__ inline void arrive_after_copies(Barrier& barrier) {
  ptx::cp_async_mbarrier_arrive_noinc(barrier.native());
}

// cp.async.bulk: one thread has the copy engine move a range. Addresses and sizes are multiples of
// 16 bytes. A copy into shared memory counts its bytes on a barrier.

__device__ inline void load_bulk(void* shared, const void* global, unsigned bytes,
                                 Barrier& barrier) {
  ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, shared, global, bytes,
                     barrier.native());
}

__device__ inline void store_bulk(void* global, const void* shared, unsigned bytes) {
  ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, global, shared, bytes);
}

/// From this block's shared memory to the twins of `to` and `barrier` in another block, `rank`.
__device__ inline void send_bulk(unsigned rank, void* to, const void* from, unsigned bytes,
                                 Barrier& barrier) {
  ptx::cp_async_bulk(ptx::space_cluster, ptx::space_shared, in_block(rank, to), from, bytes,
                     in_block(rank, barrier.native()));
}

/// Makes a group of this thread's `store_bulk` and `store_box` since the last one.
__device__ inline void commit_stores() { ptx::cp_async_bulk_commit_group(); }

/// Waits until all groups but the `pending` latest have read their shared memory, which may then be
/// reused or, as the block ends, given up.
template <int pending = 0>
__device__ void wait_stores() {
  ptx::cp_async_bulk_wait_group_read(ptx::n32_t<pending>());
}

// The same for a box of a tensor map, given by the index of its first element in the order of the
// view's axes. Shared memory is aligned to 128 bytes or, if swizzled, to 8 spans. What lies outside
// the view is loaded as zeros, which count as bytes, and is not stored.

/// What a `jit::TensorMap` becomes. A kernel takes it as `const __grid_constant__`, and passes it
/// on by reference: the copy engine cannot read a local copy.
struct alignas(128) TensorMap {
  unsigned char opaque[128];
};

namespace detail {
// The instructions take the last axis first.
template <int rank>
struct Reversed {
  __device__ explicit Reversed(const int (&index)[rank]) {
    for (int axis = 0; axis < rank; ++axis) values[axis] = index[rank - 1 - axis];
  }
  int values[rank];
};
}  // namespace detail

template <int rank>
__device__ void load_box(void* shared, const TensorMap& map, const int (&first)[rank],
                         Barrier& barrier) {
  ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, shared, &map,
                            detail::Reversed<rank>(first).values, barrier.native());
}

/// One load for the twins of `shared` and `barrier` in each block whose rank's bit is in `blocks`.
template <int rank>
__device__ void multicast_box(unsigned short blocks, void* shared, const TensorMap& map,
                              const int (&first)[rank], Barrier& barrier) {
  // libcu++'s form does not link for most cards after Hopper, though they have the instruction.
  const detail::Reversed<rank> at(first);
#define OUTLIVE_MULTICAST(axes, INDEX)                                                         \
  if constexpr (rank == axes)                                                                  \
  asm volatile("cp.async.bulk.tensor." #axes                                                   \
               "d.shared::cluster.global.tile.mbarrier::complete_tx::bytes.multicast::cluster" \
               " [%0], [%1, {" INDEX "}], [%2], %3;" ::"r"(detail::shared_address(shared)),    \
               "l"(&map), "r"(detail::shared_address(barrier.native())), "h"(blocks),          \
               "r"(at.values[0]), "r"(at.values[1 % rank]), "r"(at.values[2 % rank]),          \
               "r"(at.values[3 % rank]), "r"(at.values[4 % rank])                              \
               : "memory")
  static_assert(rank <= 5, "a tensor map has at most 5 axes");
  OUTLIVE_MULTICAST(1, "%4");
  OUTLIVE_MULTICAST(2, "%4, %5");
  OUTLIVE_MULTICAST(3, "%4, %5, %6");
  OUTLIVE_MULTICAST(4, "%4, %5, %6, %7");
  OUTLIVE_MULTICAST(5, "%4, %5, %6, %7, %8");
#undef OUTLIVE_MULTICAST
}

template <int rank>
__device__ void store_box(const TensorMap& map, const int (&first)[rank], const void* shared) {
  ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &map,
                            detail::Reversed<rank>(first).values, shared);
}

}  // namespace outlive::hopper
