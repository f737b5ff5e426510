#pragma once

/// \file
/// These copies go on while the thread does. As in memcpy, the destination comes first.
///
/// With `copy_async`, which is `cp.async`, each thread copies a few bytes. With the bulk copies,
/// which are `cp.async.bulk`, one thread has the copy engine move a range. Their addresses and
/// sizes are multiples of 16 bytes, and a copy into shared memory counts its bytes on a barrier.
///
/// The box of a tensor map is copied in the same way. It is given by the index of its first
/// element, in the order of the view's axes. Its shared memory is aligned to 128 bytes, or if
/// swizzled to 8 spans. What lies outside the view is loaded as zeros, which count as bytes, and is
/// not stored.

#include <outlive/hopper/barrier.cuh>

namespace outlive::hopper {

/// Copies 4, 8 or 16 bytes from global to shared memory. Both addresses are aligned to `bytes`.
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

/// Makes one arrival when this thread's copies so far have landed, in place of a group.
__device__ inline void arrive_after_copies(Barrier& barrier) {
  asm volatile(
      "cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(detail::shared_address(&barrier))
      : "memory");
}

/// Copies a range from global to shared memory.
__device__ inline void load_bulk(void* shared, const void* global, unsigned bytes,
                                 Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(detail::shared_address(shared)),
      "l"(__cvta_generic_to_global(global)), "r"(bytes), "r"(detail::shared_address(&barrier))
      : "memory");
}

/// Copies a range from shared to global memory.
__device__ inline void store_bulk(void* global, const void* shared, unsigned bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(
                   __cvta_generic_to_global(global)),
               "r"(detail::shared_address(shared)), "r"(bytes)
               : "memory");
}

/// Copies from this block's shared memory to the twins of `to` and `barrier` in the block `rank`.
__device__ inline void send_bulk(unsigned rank, void* to, const void* from, unsigned bytes,
                                 Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], %2, "
      "[%3];" ::"r"(detail::shared_address(in_block(rank, to))),
      "r"(detail::shared_address(from)), "r"(bytes),
      "r"(detail::shared_address(in_block(rank, &barrier)))
      : "memory");
}

/// Makes a group of this thread's `store_bulk` and `store_box` since the last one.
__device__ inline void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/// Waits until all groups but the `pending` latest have read their shared memory, which may then be
/// reused or, as the block ends, given up.
template <int pending = 0>
__device__ void wait_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

/// This is what a `jit::TensorMap` becomes. A kernel takes it as `const __grid_constant__`, and
/// passes it on by reference: the copy engine cannot read a local copy.
struct alignas(128) TensorMap {
  unsigned char opaque[128];
};

// Issues `cp.async.bulk.tensor` for the rank of `first`, whose last axis the instruction takes
// first. BEFORE and AFTER stand around the map and the index. In them %0 is the shared memory, %2
// the barrier and %3 the blocks.
#define OUTLIVE_COPY_BOX_OF(axes, INDEX, BEFORE, AFTER, barrier, blocks)                  \
  if constexpr (rank == axes)                                                             \
  asm volatile("cp.async.bulk.tensor." #axes "d." BEFORE "[%1, {" INDEX                   \
               "}]" AFTER ::"r"(detail::shared_address(shared)),                          \
               "l"(&map), "r"(barrier), "h"(blocks), "r"(first[0]), "r"(first[1 % rank]), \
               "r"(first[2 % rank]), "r"(first[3 % rank]), "r"(first[4 % rank])           \
               : "memory")
#define OUTLIVE_COPY_BOX(...)                                  \
  static_assert(rank <= 5, "a tensor map has at most 5 axes"); \
  OUTLIVE_COPY_BOX_OF(1, "%4", __VA_ARGS__);                   \
  OUTLIVE_COPY_BOX_OF(2, "%5, %4", __VA_ARGS__);               \
  OUTLIVE_COPY_BOX_OF(3, "%6, %5, %4", __VA_ARGS__);           \
  OUTLIVE_COPY_BOX_OF(4, "%7, %6, %5, %4", __VA_ARGS__);       \
  OUTLIVE_COPY_BOX_OF(5, "%8, %7, %6, %5, %4", __VA_ARGS__)

/// Copies a box of a tensor map into shared memory.
template <int rank>
__device__ void load_box(void* shared, const TensorMap& map, const int (&first)[rank],
                         Barrier& barrier) {
  OUTLIVE_COPY_BOX("shared::cluster.global.tile.mbarrier::complete_tx::bytes [%0], ", ", [%2];",
                   detail::shared_address(&barrier), short{0});
}

/// Loads a box once, for the twins of `shared` and `barrier` in each block whose rank's bit is in
/// `blocks`.
template <int rank>
__device__ void multicast_box(unsigned short blocks, void* shared, const TensorMap& map,
                              const int (&first)[rank], Barrier& barrier) {
  OUTLIVE_COPY_BOX(
      "shared::cluster.global.tile.mbarrier::complete_tx::bytes.multicast::cluster [%0], ",
      ", [%2], %3;", detail::shared_address(&barrier), blocks);
}

/// Copies a box from shared memory into the view of a tensor map.
template <int rank>
__device__ void store_box(const TensorMap& map, const int (&first)[rank], const void* shared) {
  OUTLIVE_COPY_BOX("global.shared::cta.tile.bulk_group ", ", [%0];", 0, short{0});
}

#undef OUTLIVE_COPY_BOX
#undef OUTLIVE_COPY_BOX_OF

}  // namespace outlive::hopper
