#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

struct Permute {
  static constexpr std::string_view name = "permute";

  Shape order;

  ValueType infer(Types in) const {
    bool whole = order.size() == in[0].shape.size();
    for (std::int64_t axis = 0; axis < std::ssize(order); ++axis)
      whole = whole && std::ranges::count(order, axis) == 1;
    if (!whole) refuse("{}: {} is not an order of the axes of {}", name, order, in[0].shape);
    return {in[0].dtype, permuted(in[0].shape, order).shape};
  }

  Tensor value(Tensors in, const Type& /*out*/) const {
    return take(in[0], permuted(in[0].shape(), order));
  }

  Value derivative(const Pullback& pullback) const {
    Shape back = order;
    for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) back[order[axis]] = axis;
    return permute(pullback.cotangent, back);
  }

  std::string attributes() const { return to_string(order); }
};

}  // namespace outlive::detail::ops
