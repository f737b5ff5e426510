#pragma once

// What the strided loops of both backends share. A loop reaches each operand and result through a
// stream, which holds a run of its elements. `slot` is the stream's place in the task.

#include "codegen/kernels/elements.cuh"
#include "codegen/kernels/loop_task.cuh"

namespace outlive::generated {

using loops::AxisRange;
using loops::Loop;
using loops::Slot;
using loops::Stage;

template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real real;
  Real imag;
};
using complex64 = Complex<f32>;
using complex128 = Complex<f64>;

template <class T, int slot>
struct Number {
  INLINE void advance(const Slot*, int, i64) {}
  INLINE void load(const Slot* slots, const auto&) { memcpy(&value, slots[slot].value, sizeof(T)); }
  INLINE T operator[](int) const { return value; }

  T value;
};

template <class T, int slot>
struct Table {
  INLINE void advance(const Slot*, int, i64) {}
  INLINE void load(const Slot* slots, const auto&) {
    size = slots[slot].value[0];
    lowest = first + slots[slot].value[1];
  }
  INLINE T operator[](i64 index) const { return lowest[inside<i64, u64>(index, size)]; }

  const T* first;
  const T* lowest;
  i64 size;
};

// Where a partial state lies, of `count` in each row.
INLINE i64 state_index(const Loop& loop, i64 row, i64 at, i64 count) {
  return loop.across_rows ? at * loop.rows + row : row * count + at;
}

}  // namespace outlive::generated
