#pragma once

/// \file
/// These functions are for clusters of blocks, and their distributed shared memory. A launch
/// without clusters has clusters of one block.

#include <outlive/hopper/shared.cuh>

namespace outlive::hopper {

/// Returns the number of blocks in this cluster.
__device__ inline unsigned cluster_size() {
  unsigned value;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(value));
  return value;
}

/// Returns this block's place in its cluster.
__device__ inline unsigned cluster_rank() {
  unsigned value;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(value));
  return value;
}

/// Does for the cluster what `__syncthreads` does for a block. Another block's shared memory exists
/// only while that block runs, so call this before the first use of it, and again after the last.
__device__ inline void cluster_sync() {
  asm volatile("barrier.cluster.arrive;" ::: "memory");
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

/// Returns the same place in the shared memory of the block `rank`, for loads, stores and atomics.
template <class T>
__device__ T* in_block(unsigned rank, T* shared) {
  return static_cast<T*>(__cluster_map_shared_rank(shared, rank));
}

}  // namespace outlive::hopper
