#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

struct Broadcast {
  static constexpr std::string_view name = "broadcast";

  Shape shape;

  Type infer(Types in) const {
    const Shape& from = in[0].shape;
    bool fits = from.size() <= shape.size();
    for (std::size_t axis = 0; fits && axis < from.size(); ++axis) {
      fits = from[axis] == 1 || from[axis] == shape[axis + shape.size() - from.size()];
    }
    if (!fits) refuse("{}: {} does not broadcast to {}", name, from, shape);
    return {in[0].dtype, shape};
  }

  Tensor value(Tensors in, const Type& /*out*/) const { return take(in[0], window(in[0].shape())); }

  Value derivative(const Pullback& pullback) const {
    const Shape from = pullback.inputs[0].shape();
    return reshape(sum(pullback.cotangent, repeated_from(from).axes), from);
  }

  Window window(const Shape& from) const {
    const Reduced repeated = repeated_from(from);
    Shape strides = row_major_strides(repeated.kept_in(shape));
    for (const std::int64_t axis : repeated.axes) strides[axis] = 0;
    return {shape, strides};
  }

  Reduced repeated_from(const Shape& from) const {
    Reduced repeated;
    const std::size_t added = shape.size() - from.size();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (axis < added || from[axis - added] != shape[axis])
        repeated.axes.push_back(static_cast<std::int64_t>(axis));
    }
    return repeated;
  }
};

}  // namespace outlive::detail::ops
