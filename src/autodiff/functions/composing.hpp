#pragma once

#include "autodiff/op.hpp"
#include "autodiff/primitive.hpp"

namespace outlive::detail {

// By NumPy's rule.
Extents common_shape(std::string_view operation, const Extents& a, const Extents& b);

// All but the last `count` axes.
inline Extents leading(const Extents& shape, std::size_t count) {
  return Extents(std::span(shape).first(shape.size() - count));
}

inline Extents followed(Extents shape, std::initializer_list<Extent> more) {
  for (const Extent& extent : more) shape.push_back(extent);
  return shape;
}

// The extent along an axis that may count from the last.
inline const Extent& length_of(const Value& x, std::int64_t axis) {
  return x.extents()[axis_of("extent", x.extents(), axis)];
}

// An extent as a number of x's dtype.
inline Term number_beside(const Value& x, const Extent& extent) {
  return extent.fixed() ? Term(extent.value()) : Term(cast(value_of(x, extent), x.dtype()));
}

// A primitive of one operand, and one of two that broadcast. Python binds the table through these.
OUTLIVE_API Value transform(Primitive function, const Value& x);
OUTLIVE_API Value combine(Primitive function, const Term& a, const Term& b);

// The integers as i64. The run fails unless each is from 0 to `most`. Its error then says `what`,
// which must be a literal.
OUTLIVE_API Value bounded(std::string_view what, const Value& x, const Extent& most);

// Refuses Values of two dtypes.
void require_one_dtype(std::string_view operation, const Value& a, const Value& b);

// So that a function of several steps rounds once to a 16-bit dtype.
template <class Function>
Value in_f32_at_least(std::string_view operation, const Value& x, const Function& function) {
  require_among(operation, node_of(x).type, float_dtypes);
  return cast(function(cast(x, accumulator_of(x.dtype()))), x.dtype());
}

}  // namespace outlive::detail
