#pragma once

// Updates whose order does not matter, which need no sort.

#include "codegen/kernels/scatter.cuh"

namespace outlive::generated::rows {

__global__ void clear_status(const __grid_constant__ ScatterTask task, i64* status) {
  if (threadIdx.x == 0) *status = 0;
}

template <class Combine, class T>
INLINE void update_at_once(T* target, T with) {
  if constexpr (is<Combine, combine::replace>) {
    *target = with;
  } else if constexpr (is<Combine, combine::add>) {
    atomicAdd(reinterpret_cast<Key<T>*>(target), Key<T>(with));
  } else if constexpr (is<Combine, combine::maximum>) {
    atomicMax(target, with);
  } else {
    atomicMin(target, with);
  }
}

// A block makes `per_block` updates. If they are sums into a small array, as in a histogram, it
// gathers them in shared memory first.
template <class T, class Combine>
__global__ void __launch_bounds__(tile_threads)
    scatter_at_once(const __grid_constant__ ScatterTask task, void* into, const i64* indices,
                    const void* updates, i64* status) {
  constexpr bool adds = is<Combine, combine::add>;
  __shared__ T sums[adds ? tile_size : 1];
  const i64 size = task.extent * task.width;
  const bool gathers = adds && size <= tile_size && size < task.per_block;
  const auto target = [&](i64 slice, i64 element) {
    return static_cast<T*>(into) + offset_of(task.slices, slice) +
           offset_of(task.in_slice, element);
  };
  if (gathers) {
    for (int i = threadIdx.x; i < size; i += tile_threads) sums[i] = T();
    __syncthreads();
  }

  const i64 first = blockIdx.x * task.per_block;
  const i64 end = lesser(first + task.per_block, task.count * task.width);
  for (i64 i = first + threadIdx.x; i < end; i += tile_threads) {
    const i64 at = task.width == 1 ? i : i / task.width;
    const i64 element = i - at * task.width;
    const i64 slice = slice_of(task, indices[at]);
    const T with = static_cast<const T*>(
        updates)[at * task.update_stride + offset_of(task.in_update, element)];
    if (slice == task.extent) {
      atomicMax(reinterpret_cast<u64*>(status), u64(indices[at]));
    } else if (gathers) {
      update_at_once<Combine>(sums + slice * task.width + element, with);
    } else {
      update_at_once<Combine>(target(slice, element), with);
    }
  }

  if (!gathers) return;
  __syncthreads();
  for (int i = threadIdx.x; i < size; i += tile_threads)
    update_at_once<Combine>(target(i / int(task.width), i % int(task.width)), sums[i]);
}

}  // namespace outlive::generated::rows
