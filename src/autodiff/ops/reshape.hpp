#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

struct Reshape {
  static constexpr std::string_view name = "reshape";

  Extents shape;

  ValueType infer(Types in) const {
    checked_bytes(in[0].dtype, shape.most());
    if (count_of(shape) != count_of(in[0].shape)) {
      refuse("{}: {} and {} differ in size", name, in[0].shape, shape);
    }
    return {in[0].dtype, shape};
  }

  static Tensor value(Tensors in, const Type& out) { return in[0].reshape(out.shape); }

  static Value derivative(const Pullback& pullback) {
    const auto& [x, y, g, which] = pullback;
    return reshape(g, x[0].extents());
  }
};

}  // namespace outlive::detail::ops
