#include "core/layout.hpp"

#include "core/dtype.hpp"
#include "core/format.hpp"
#include "core/internals.hpp"

namespace outlive {

void Shape::refuse_rank() { detail::refuse("a shape has at most {} axes", max_rank); }

std::string to_string(const Shape& shape) {
  std::string result = "[";
  for (const std::int64_t value : shape) {
    if (result.size() > 1) result += ", ";
    result += std::to_string(value);
  }
  return result + "]";
}

namespace detail {

std::int64_t checked_bytes(DType dtype, const Shape& shape) {
  std::int64_t bytes = element_size(dtype);
  if (bytes == 0) refuse("{} is not a dtype", static_cast<int>(dtype));
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) refuse("the shape {} has a negative extent", shape);
    empty = empty || extent == 0;
    // Zeros are skipped so that the strides of an empty array cannot overflow either.
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes) ||
        bytes > std::int64_t{1} << 62) {
      refuse("the shape {} of {} is too large: it passes 2^62 bytes", shape, dtype);
    }
  }
  return empty ? 0 : bytes;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides = shape;
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

View dense_view(std::shared_ptr<Allocation> allocation, DType dtype, const Shape& shape,
                std::int64_t offset) {
  return Internals::make_view(std::move(allocation), offset, dtype, shape,
                              row_major_strides(shape));
}

}  // namespace detail
}  // namespace outlive
