#pragma once

// Updates of an array in place, by a vector of indices. An index that is out of range updates
// nothing and is written to `status`, which is otherwise 0.

#include "codegen/kernels/rows.cuh"

namespace outlive::generated::combine {

struct replace {};

}  // namespace outlive::generated::combine

namespace outlive::generated::rows {

INLINE i64 offset_of(const Spacing& axes, i64 number) {
  i64 offset = 0;
  for (int axis = int(axes.rank) - 1; axis > 0; --axis) {
    offset += number % axes.extents[axis] * axes.strides[axis];
    number /= axes.extents[axis];
  }
  return offset + number * axes.strides[0];
}

// A negative index counts from the end. Each bad one becomes `extent`.
INLINE i64 slice_of(const ScatterTask& task, i64 index) {
  return i64(lesser(u64(index < 0 ? index + task.extent : index), u64(task.extent)));
}

__global__ void find_slices(const __grid_constant__ ScatterTask task, const i64* indices,
                            void* slices) {
  const i64 at = thread_number();
  if (at < task.count) static_cast<i64*>(slices)[at] = slice_of(task, indices[at]);
}

// Given the slices in stable order, one thread makes all the updates of an element.
template <class T, class Combine>
__global__ void scatter_sorted(const __grid_constant__ ScatterTask task, void* into,
                               const i64* indices, const void* updates, i64* status,
                               const void* sorted, const i64* positions) {
  const i64* slices = static_cast<const i64*>(sorted);
  const i64 at = thread_number() / task.width;
  const i64 element = thread_number() % task.width;
  if (at >= task.count) return;
  const i64 slice = slices[at];
  const bool first = at == 0 || slices[at - 1] != slice;
  const bool last = at + 1 == task.count || slices[at + 1] != slice;
  if (slice >= task.extent) {
    if (first && element == 0) *status = indices[positions[at]];
    return;
  }
  if (at + 1 == task.count && element == 0) *status = 0;

  T& target =
      static_cast<T*>(into)[offset_of(task.slices, slice) + offset_of(task.in_slice, element)];
  const T* own = static_cast<const T*>(updates) + offset_of(task.in_update, element);
  const auto update = [&](i64 place) { return own[positions[place] * task.update_stride]; };
  if constexpr (is<Combine, combine::replace>) {
    if (last) target = update(at);
  } else if (first) {
    // With the end known, the loads of several updates can be in flight at once.
    i64 reach = 1;
    while (!last && at + reach < task.count && slices[at + reach] == slice) reach *= 4;
    const i64 count = last ? 1 : partition_point(lesser(reach, task.count - at), [&](i64 i) {
      return slices[at + i] == slice;
    });
    Wide<T> value = widened(target);
    UNROLL(16)
    for (i64 i = 0; i < count; ++i) value = Combine()(value, widened(update(at + i)));
    target = narrowed<T>(value);
  }
}

// On the CPU, a block makes all the updates of `per_block` elements of each slice, in turn.
template <class T, class Combine>
__global__ void scatter_in_turn(const __grid_constant__ ScatterTask task, void* into,
                                const i64* indices, const void* updates, i64* status) {
  const i64 first = blockIdx.x * task.per_block;
  const i64 end = lesser(first + task.per_block, task.width);
  i64 bad = 0;
  for (i64 at = 0; at < task.count; ++at) {
    const i64 slice = slice_of(task, indices[at]);
    if (slice == task.extent) {
      if (bad == 0) bad = indices[at];
      continue;
    }
    T* targets = static_cast<T*>(into) + offset_of(task.slices, slice);
    const T* own = static_cast<const T*>(updates) + at * task.update_stride;
    const auto update = [](T& target, T with) {
      if constexpr (is<Combine, combine::replace>) {
        target = with;
      } else {
        target = narrowed<T>(Combine()(target, with));
      }
    };
    if (task.in_slice.rank == 1 && task.in_slice.strides[0] == 1 && task.in_update.rank == 1 &&
        task.in_update.strides[0] == 1) {
      for (i64 i = first; i < end; ++i) update(targets[i], own[i]);
    } else {
      for (i64 i = first; i < end; ++i)
        update(targets[offset_of(task.in_slice, i)], own[offset_of(task.in_update, i)]);
    }
  }
  if (blockIdx.x == 0) *status = bad;
}

}  // namespace outlive::generated::rows
