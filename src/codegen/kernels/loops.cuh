#pragma once

// What the strided loops of both backends share. A loop reaches each operand and result through a
// stream, which holds a run of its elements. `slot` is the stream's place in the task.

#include "codegen/kernels/elements.cuh"
#include "codegen/kernels/loop_task.cuh"
#include "math/complex.hpp"

namespace outlive::generated {

using loops::AxisRange;
using loops::Loop;
using loops::Slot;
using loops::Stage;

using complex64 = math::Complex<f32>;
using complex128 = math::Complex<f64>;

// Where a partial state lies, of `count` in each row.
INLINE i64 state_index(const Loop& loop, i64 row, i64 at, i64 count) {
  return loop.across_rows ? at * loop.rows + row : row * count + at;
}

}  // namespace outlive::generated
