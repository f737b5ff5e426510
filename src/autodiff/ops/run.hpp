#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// Evenly spaced places along one axis: what a Slice reads, and what a Pad writes.
struct Run {
  std::size_t axis;
  Extent begin;
  Extent count;
  std::int64_t step = 1;

  Window in(const Extents& whole) const {
    const Extents strides = row_major_strides(whole);
    return {with_extent(whole, axis, count), with_extent(strides, axis, strides[axis] * step),
            strides[axis] * begin};
  }

  Run at(const Sizes& sizes) const {
    return {axis, evaluate(begin, sizes), evaluate(count, sizes), step};
  }

  // Just past the last place.
  Extent end() const { return count == 0 ? begin : begin + (count - 1) * step + 1; }

  std::string title() const { return text("axis={} begin={} step={}", axis, begin, step); }
};

// So that each of the two can be the other's derivative.
Value slice(const Value& x, const Run& run);
Value pad(const Value& x, const Run& run, const Extent& extent);

}  // namespace outlive::detail::ops
