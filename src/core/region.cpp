#include "core/region.hpp"

#include <algorithm>
#include <cstdlib>
#include <span>

#include "core/dtype.hpp"
#include "core/internals.hpp"

namespace outlive::detail {

Range hull(const View& view) {
  const std::int64_t element = element_size(view.dtype());
  Range range{Internals::offset(view), Internals::offset(view) + element};
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape()[axis] == 0) return {};
    const std::int64_t reach = (view.shape()[axis] - 1) * view.strides()[axis] * element;
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

Region::Region(const View& view) : hull_(hull(view)), run_(element_size(view.dtype())) {
  if (hull_.empty()) return;
  std::array<Axis, max_rank> sorted{};
  std::size_t count = 0;
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape()[axis] == 1) continue;
    std::size_t at = count++;
    sorted[at] = {std::abs(view.strides()[axis]) * run_, view.shape()[axis], 0};
    for (; at > 0 && sorted[at].stride < sorted[at - 1].stride; --at) {
      std::swap(sorted[at], sorted[at - 1]);
    }
  }
  std::int64_t span = run_;
  for (const Axis& axis : std::span(sorted).first(count)) {
    may_repeat_ = may_repeat_ || axis.stride < span;
    const bool joins_run = rank_ == 0 && axis.stride <= span;
    if (!joins_run) axes_[rank_++] = {axis.stride, axis.extent, span};
    span += (axis.extent - 1) * axis.stride;
    if (joins_run) run_ = span;
  }
}

bool Region::overlaps(Range range, std::size_t depth, std::int64_t start) const {
  if (!hull_.overlaps(range)) return false;
  if (depth == 0) return range.overlaps({start, start + run_});
  const Axis& axis = axes_[depth - 1];
  // Only steps whose span meets the range can hold a byte of it.
  const std::int64_t before = range.begin - start - axis.inner_span;
  for (std::int64_t i = before < 0 ? 0 : before / axis.stride + 1;
       i < axis.extent && start + i * axis.stride < range.end; ++i) {
    if (overlaps(range, depth - 1, start + i * axis.stride)) return true;
  }
  return false;
}

bool Region::overlaps(const Region& other) const {
  if (!hull_.overlaps(other.hull_)) return false;
  if (other.run_count() < run_count()) return other.overlaps(*this);
  return any_run([&](Range run) { return other.overlaps(run); });
}

std::int64_t Region::run_count() const {
  std::int64_t count = 1;
  for (const Axis& axis : std::span(axes_).first(rank_)) count *= axis.extent;
  return count;
}

}  // namespace outlive::detail
