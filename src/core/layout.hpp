#pragma once

#include <cstdint>
#include <memory>

#include <outlive/view.hpp>

namespace outlive::detail {

// The size of a dense array. Refuses negative extents and sizes past 2^62 bytes.
std::int64_t checked_bytes(DType dtype, const Shape& shape);

Shape row_major_strides(const Shape& shape);

// A row-major view that starts `offset` bytes into `allocation`.
View dense_view(std::shared_ptr<Allocation> allocation, DType dtype, const Shape& shape,
                std::int64_t offset = 0);

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace outlive::detail
