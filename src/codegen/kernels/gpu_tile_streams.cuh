#pragma once

// The streams of a tiled loop. Each holds a thread's whole tile, whose element `at` is the lane
// `at % lanes` of the step `at / lanes`. OUTLIVE_TILING is a loops::Tiling, and OUTLIVE_SLOTS has a
// loops::SlotForm for each slot. So no access needs a test, and the compiler sees which lanes and
// steps have the same value. No function gathers more than OUTLIVE_GATHERS times.

#include "codegen/kernels/gpu.cuh"
#include "codegen/kernels/loops.cuh"
#include "codegen/kernels/tiling.cuh"

namespace outlive::generated {

using loops::Vectors;

constexpr loops::Tiling tiling = OUTLIVE_TILING;
constexpr loops::SlotForm slot_forms[] = OUTLIVE_SLOTS;

constexpr int lanes = tiling.lanes;
constexpr int steps = tiling.steps;
constexpr int axes = tiling.axes;
constexpr int inner_axes = tiling.inner_axes;
constexpr bool across_rows = tiling.across_rows;
constexpr int lane_axis = across_rows ? inner_axes : 0;

template <int slot>
constexpr Vectors vectors_of = slot_forms[slot].vectors;

struct Position {
  u32 along[axes];
};

// Where each run starts. One that does not exist has the position of one that does, so it may be
// loaded.
struct Tile {
  Position runs[steps];
  bool exists[steps];
};

template <int slot>
INLINE i32 stride_of(const Slot* slots, int axis) {
  constexpr unsigned moving_axes = slot_forms[slot].moving_axes;
  if (vectors_of<slot> == Vectors::of_lanes && axis == lane_axis) return 1;
  if (vectors_of<slot> == Vectors::of_steps && axis == 0) return 1;
  return (moving_axes >> axis & 1) != 0 ? i32(slots[slot].strides[axis]) : 0;
}

template <int slot>
INLINE i32 offset_of(const Slot* slots, const Position& position) {
  i32 offset = 0;
  UNROLL(axes)
  for (int axis = axes - 1; axis >= 0; --axis)
    offset += i32(position.along[axis]) * stride_of<slot>(slots, axis);
  return offset;
}

template <class T, int slot>
struct Input {
  static constexpr bool in_term = slot_forms[slot].in_term;

  INLINE void load(const Slot* slots, const Position& position) {
    runs[0].at[0] = array[offset_of<slot>(slots, position)];
  }
  INLINE void load(const Slot* slots, const Tile& tile) {
    const i32 stride = stride_of<slot>(slots, lane_axis);
    if constexpr (vectors_of<slot> == Vectors::of_steps) {
      const i32 first = offset_of<slot>(slots, tile.runs[0]);
      UNROLL(lanes)
      for (int lane = 0; lane < lanes; ++lane) {
        const auto line = generated::load<steps>(array + (first + lane * stride));
        UNROLL(steps)
        for (int step = 0; step < steps; ++step) runs[step].at[lane] = line.at[step];
      }
    } else {
      UNROLL(steps)
      for (int step = 0; step < steps; ++step)
        load_run(step, array + offset_of<slot>(slots, tile.runs[step]), stride);
    }
  }
  INLINE void load_run(int step, const T* first, i32 stride) {
    if constexpr (vectors_of<slot> == Vectors::of_lanes) {
      runs[step] = generated::load<lanes>(first);
    } else {
      UNROLL(lanes)
      for (int lane = 0; lane < lanes; ++lane) runs[step].at[lane] = first[lane * stride];
    }
  }
  INLINE T operator[](int at) const { return runs[at / lanes].at[at % lanes]; }

  const T* array;
  Pack<T, lanes> runs[steps];
};

template <class T, int slot>
struct Output {
  INLINE void store(const Slot* slots, const Position& position) const {
    array[offset_of<slot>(slots, position)] = runs[0].at[0];
  }
  INLINE void store(const Slot* slots, const Tile& tile, int step) const {
    T* run = array + offset_of<slot>(slots, tile.runs[step]);
    if constexpr (vectors_of<slot> == Vectors::of_lanes) {
      generated::store<lanes>(run, runs[step]);
    } else {
      UNROLL(lanes)
      for (int lane = 0; lane < lanes; ++lane)
        run[lane * stride_of<slot>(slots, lane_axis)] = runs[step].at[lane];
    }
  }
  INLINE T& operator[](int at) { return runs[at / lanes].at[at % lanes]; }

  T* array;
  Pack<T, lanes> runs[steps];
};

template <class T, int slot>
struct Counter {
  static constexpr bool in_term = true;

  INLINE void load(const Slot* slots, const Position& position) {
    firsts[0] = slots[slot].value[0] + offset_of<slot>(slots, position);
  }
  INLINE void load(const Slot* slots, const Tile& tile) {
    // This changes no value, but tells the compiler the low bits of each.
    constexpr i64 mask = vectors_of<slot> == Vectors::of_lanes ? -lanes : -1;
    UNROLL(steps)
    for (int step = 0; step < steps; ++step)
      firsts[step] = (slots[slot].value[0] + offset_of<slot>(slots, tile.runs[step])) & mask;
    stride = stride_of<slot>(slots, lane_axis);
  }
  INLINE T operator[](int at) const { return firsts[at / lanes] + at % lanes * stride; }

  i64 firsts[steps];
  i32 stride;
};

template <class T, int slot>
struct Number {
  static constexpr bool in_term = true;
  static constexpr int constant = slot_forms[slot].constant;

  INLINE void load(const Slot* slots, const auto&) { memcpy(&value, slots[slot].value, sizeof(T)); }
  INLINE T operator[](int) const {
    if constexpr (constant >= 0) return T(constant);
    return value;
  }

  T value;
};

template <class T, int slot>
struct Table {
  static constexpr bool in_term = true;
  static constexpr int width = vectors_of<slot> == Vectors::of_lanes ? lanes : 1;

  INLINE void load(const Slot* slots, const auto&) {
    size = i32(slots[slot].value[0]);
    lowest = first + slots[slot].value[1];
  }
  // Where the lanes of a run read neighbours, the first loads for all.
  INLINE T read(i64 index, int gather, int at) const {
    auto& run = runs[gather][at / lanes];
    if (at % width == 0) run = generated::load<width>(lowest + lesser<u32>(index, size - width));
    return run.at[at % width];
  }

  const T* first;
  const T* lowest;
  i32 size;
  mutable Pack<T, width> runs[OUTLIVE_GATHERS][steps];
};

}  // namespace outlive::generated
