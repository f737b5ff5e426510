#pragma once

#include <outlive/view.hpp>

#include "backend/kernels/walk.hpp"

namespace outlive::detail {

// The shortest loop nest over two of a worker's views, with `to`'s smallest stride innermost. Its
// rank is at least 1.
Walk plan_walk(const View& from, const View& to);

// Whether the innermost axis steps through adjacent elements of `size` bytes on both sides.
inline bool packed_inside(const Walk& walk, std::int64_t size) {
  return walk.from_strides[0] == size && walk.to_strides[0] == size;
}

}  // namespace outlive::detail
