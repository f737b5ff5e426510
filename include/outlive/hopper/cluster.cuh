#pragma once

// Clusters of blocks, and their distributed shared memory. A launch without clusters has clusters
// of one block.

#include <outlive/hopper/shared.cuh>

namespace outlive::hopper {

/// The number of blocks in this cluster, and this block's place among them.
__device__ inline unsigned cluster_size() {
  unsigned value;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(value));
  return value;
}
__device__ inline unsigned cluster_rank() {
  unsigned value;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(value));
  return value;
}

/// `__syncthreads` for the cluster. Another block's shared memory exists only while that block
/// runs, so one of these comes before the first use of it, and one after the last.
__device__ inline void cluster_sync() {
  asm volatile("barrier.cluster.arrive;" ::: "memory");
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

/// The same place in the shared memory of the block `rank`, for loads, stores and atomics.
template <class T>
__device__ T* in_block(unsigned rank, T* shared) {
  return static_cast<T*>(__cluster_map_shared_rank(shared, rank));
}

}  // namespace outlive::hopper
