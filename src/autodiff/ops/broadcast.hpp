#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

struct Broadcast {
  static constexpr std::string_view name = "broadcast";

  Extents shape;

  ValueType infer(Types in) const {
    const Extents& from = in[0].shape;
    bool fits = from.size() <= shape.size();
    for (std::size_t axis = 0; fits && axis < from.size(); ++axis) {
      fits = from[axis] == 1 || from[axis] == shape[axis + shape.size() - from.size()];
    }
    if (!fits) refuse("{}: {} does not broadcast to {}", name, from, shape);
    return {in[0].dtype, shape};
  }

  static Tensor value(Tensors in, const Type& out) {
    return take(in[0], Broadcast{out.shape}.window(in[0].shape()));
  }

  Value derivative(const Pullback& pullback) const {
    const Extents& from = pullback.inputs[0].extents();
    return reshape(sum(pullback.cotangent, repeated_from(from).axes), from);
  }

  Window window(const Extents& from) const {
    const Reduced repeated = repeated_from(from);
    Extents strides = row_major_strides(repeated.kept_in(shape));
    for (const std::int64_t axis : repeated.axes) strides[axis] = 0;
    return {shape, strides};
  }

  Reduced repeated_from(const Extents& from) const {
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
