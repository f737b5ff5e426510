#pragma once

#include <algorithm>

#include "core/dtype.hpp"
#include "core/format.hpp"

namespace outlive::detail {

// The dtype and the shape of an array.
struct Type {
  DType dtype{};
  Shape shape{};

  bool operator==(const Type&) const = default;

  // As in "f32[64, 30]".
  std::string title() const { return text("{}{}", dtype, shape); }
};

// The product of the extents from `first` up to `last`.
inline std::int64_t count_of(const Shape& shape, std::size_t first = 0,
                             std::size_t last = max_rank) {
  std::int64_t count = 1;
  for (; first < std::min(last, shape.size()); ++first) count *= shape[first];
  return count;
}

constexpr bool is_float(DType dtype) { return dtype <= DType::bf16; }

}  // namespace outlive::detail
