#include "backend/walk.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "command/wire.hpp"

namespace outlive::detail {

static_assert(Walk::max_rank == max_rank);

Walk plan_walk(const View& from, const View& to) {
  const std::int64_t from_size = element_size(from.dtype());
  const std::int64_t to_size = element_size(to.dtype());
  Walk walk{.from = address(from), .to = address(to), .count = to.size()};

  std::array<std::size_t, max_rank> order{};
  std::iota(order.begin(), order.end(), 0);
  const auto axes = std::span(order).first(to.rank());
  std::ranges::partial_sort(axes, axes.end(), {},
                            [&](std::size_t axis) { return std::abs(to.strides()[axis]); });
  for (const std::size_t axis : axes) {
    const std::int64_t extent = to.shape()[axis];
    if (extent == 1) continue;
    const std::int64_t from_stride = from.strides()[axis] * from_size;
    const std::int64_t to_stride = to.strides()[axis] * to_size;
    const int last = walk.rank - 1;
    if (last >= 0 && from_stride == walk.from_strides[last] * walk.extents[last] &&
        to_stride == walk.to_strides[last] * walk.extents[last]) {
      walk.extents[last] *= extent;
      continue;
    }
    walk.extents[walk.rank] = extent;
    walk.from_strides[walk.rank] = from_stride;
    walk.to_strides[walk.rank++] = to_stride;
  }
  if (walk.rank == 0) {
    walk.rank = 1;
    walk.extents[0] = 1;
    walk.from_strides[0] = from_size;
    walk.to_strides[0] = to_size;
  }
  return walk;
}

}  // namespace outlive::detail
