#pragma once

// Other ways to see the memory of a worker's view.

#include "command/wire.hpp"

namespace outlive::detail {

inline View restrided(const View& view, const Shape& shape, const Shape& strides) {
  return Internals::make_view(nullptr, Internals::offset(view), view.dtype(), shape, strides);
}

// With an extent of 1 along each axis that it is broadcast along.
View without_repeats(const View& view);

// The axes from `first` up to `last`.
Shape axes_between(std::size_t first, std::size_t last);

// The axes of `view` by falling stride, after those that it is broadcast along.
Shape memory_order(const View& view);

// The same memory as a dense array whose axes lie in `order`, from the outermost to the innermost.
// Axes of one element get the usual strides too.
View laid_out(const View& view, const Shape& order);

// `shape` with an extent of 1 along each of `axes`.
Shape reduced_shape(Shape shape, const Shape& axes);

}  // namespace outlive::detail
