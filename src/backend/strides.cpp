#include "backend/strides.hpp"

#include <algorithm>
#include <cstdlib>

namespace outlive::detail {

View without_repeats(const View& view) {
  Shape shape = view.shape();
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.strides()[axis] == 0) shape[axis] = 1;
  }
  return restrided(view, shape, view.strides());
}

Shape axes_between(std::size_t first, std::size_t last) {
  Shape axes;
  for (std::size_t axis = first; axis < last; ++axis) axes.push_back(Index(axis));
  return axes;
}

Shape memory_order(const View& view) {
  const auto key = [&](std::int64_t axis) {
    return std::pair(view.strides()[axis] == 0, std::abs(view.strides()[axis]));
  };
  Shape axes = axes_between(0, view.rank());
  for (std::size_t next = 1; next < axes.size(); ++next) {
    for (std::size_t at = next; at > 0 && key(axes[at]) > key(axes[at - 1]); --at)
      std::swap(axes[at], axes[at - 1]);
  }
  return axes;
}

View laid_out(const View& view, const Shape& order) {
  Shape strides = view.shape();
  std::int64_t stride = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= std::max<std::int64_t>(view.shape()[order[i]], 1);
  }
  return restrided(view, view.shape(), strides);
}

Shape reduced_shape(Shape shape, const Shape& axes) {
  for (const std::int64_t axis : axes) shape[axis] = 1;
  return shape;
}

}  // namespace outlive::detail
