#pragma once

// The streams of the general loops that are the same for each element, on both backends.

#include "codegen/kernels/loops.cuh"

namespace outlive::generated {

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
  INLINE T read(i64 index, int, int) const { return lowest[inside<i64, u64>(index, size)]; }

  const T* first;
  const T* lowest;
  i64 size;
};

}  // namespace outlive::generated
