#include "autodiff/op.hpp"

namespace outlive::detail {

void require_among(std::string_view operation, const ValueType& type, DTypeSet dtypes) {
  if (dtypes.contains(type.dtype)) return;
  std::string names;
  for (const DType dtype : dtypes.list()) names += text(" {}", dtype);
  refuse("{}: it was given {}, but takes only{}", operation, type.title(), names);
}

ValueType alike(std::string_view operation, Types in, DTypeSet dtypes) {
  for (const ValueType& other : in) {
    if (other != in[0]) {
      refuse("{}: {} and {} differ{}", operation, in[0].title(), other.title(),
             other.dtype != in[0].dtype ? "; cast converts" : "");
    }
  }
  require_among(operation, in[0], dtypes);
  return in[0];
}

std::vector<ValueType> types_of(std::span<const Value> values) {
  std::vector<ValueType> types;
  types.reserve(values.size());
  for (const Value& value : values) types.push_back(type_of(value));
  return types;
}

Extents spliced(const Extents& shape, std::size_t axis, std::span<const Extent> others) {
  auto result = Extents(std::span(shape).first(axis));
  for (const Extent& extent : others) result.push_back(extent);
  while (++axis < shape.size()) result.push_back(shape[axis]);
  return result;
}

Extents preceded(const Extent& first, const Extents& shape) {
  return spliced({first, 0}, 1, shape);
}

Extents Reduced::removed_from(const Extents& shape) const {
  Extents result;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!has(axis)) result.push_back(shape[axis]);
  }
  return result;
}

Extents Reduced::kept_in(Extents shape) const {
  for (const std::int64_t axis : axes) shape[axis] = 1;
  return shape;
}

Extent Reduced::count_in(const Extents& shape) const {
  Extent count = 1;
  for (const std::int64_t axis : axes) count = count * shape[axis];
  return count;
}

Shape Reduced::last_in(std::size_t rank) const {
  Shape order;
  for (const bool reduced : {false, true}) {
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (has(axis) == reduced) order.push_back(static_cast<std::int64_t>(axis));
    }
  }
  return order;
}

Value Reduced::spread(const Value& result, const Extents& shape) const {
  return broadcast(reshape(result, kept_in(shape)), shape);
}

Window permuted(const Extents& shape, const Shape& order) {
  const Extents strides = row_major_strides(shape);
  Window window{};
  for (const std::int64_t axis : order) {
    window.shape.push_back(shape[axis]);
    window.strides.push_back(strides[axis]);
  }
  return window;
}

Value move_axis(const Value& x, std::size_t from, std::size_t to) {
  Shape order;
  for (std::size_t place = 0, next = 0; place < x.rank(); ++place) {
    if (place != to && next == from) ++next;
    order.push_back(static_cast<std::int64_t>(place == to ? from : next++));
  }
  return permute(x, order);
}

}  // namespace outlive::detail
