#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail {

// By NumPy's rule.
Shape common_shape(std::string_view operation, const Shape& a, const Shape& b);

// All but the last `count` axes.
inline Shape leading(const Shape& shape, std::size_t count) {
  return Shape(std::span(shape).first(shape.size() - count));
}

inline Shape followed(Shape shape, std::initializer_list<std::int64_t> more) {
  for (const std::int64_t extent : more) shape.push_back(extent);
  return shape;
}

// Refuses Values of two dtypes.
void require_one_dtype(std::string_view operation, const Value& a, const Value& b);

// So that a function of several steps rounds once to a 16-bit dtype.
template <class Function>
Value in_f32_at_least(std::string_view operation, const Value& x, const Function& function) {
  require_among(operation, node_of(x).type, float_dtypes);
  return cast(function(cast(x, accumulator_of(x.dtype()))), x.dtype());
}

}  // namespace outlive::detail
