#pragma once

#include <array>
#include <cstdint>

#include <outlive/view.hpp>

namespace outlive::detail {

// Bytes [begin, end) of an allocation.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  bool empty() const { return begin >= end; }
  bool overlaps(Range other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

// From a view's lowest byte to its highest, gaps included.
Range hull(const View& view);

// Exactly the bytes that a view touches: equal runs, on a lattice.
class Region {
 public:
  explicit Region(const View& view);

  // False guarantees that each element has its own bytes.
  bool may_repeat() const { return may_repeat_; }

  std::int64_t run_count() const;

  bool overlaps(Range range) const { return overlaps(range, rank_, hull_.begin); }
  bool overlaps(const Region& other) const;

  // Calls `visit(Range)` for each run, until one call returns true.
  template <class Visit>
  bool any_run(const Visit& visit) const {
    return !hull_.empty() && any_run(visit, rank_, hull_.begin);
  }

 private:
  struct Axis {
    std::int64_t stride;
    std::int64_t extent;
    std::int64_t inner_span;  // Bytes from the start of one step to the end of its last run.
  };

  bool overlaps(Range range, std::size_t depth, std::int64_t start) const;

  template <class Visit>
  bool any_run(const Visit& visit, std::size_t depth, std::int64_t start) const {
    if (depth == 0) return visit(Range{start, start + run_});
    const Axis& axis = axes_[depth - 1];
    for (std::int64_t i = 0; i < axis.extent; ++i) {
      if (any_run(visit, depth - 1, start + i * axis.stride)) return true;
    }
    return false;
  }

  Range hull_;
  std::int64_t run_;
  std::array<Axis, max_rank> axes_{};  // By rising stride.
  std::size_t rank_ = 0;
  bool may_repeat_ = false;
};

}  // namespace outlive::detail
