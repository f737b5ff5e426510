#pragma once

#include "autodiff/ops/run.hpp"

namespace outlive::detail::ops {

struct Flip {
  static constexpr std::string_view name = "flip";

  std::size_t axis;

  static ValueType infer(Types in) { return in[0]; }
  Tensor value(Tensors in, const Type& out) const { return take(in[0], window(out.shape)); }
  Value derivative(const Pullback& pullback) const { return flip(pullback.cotangent, axis); }
  std::string attributes() const { return text("axis={}", axis); }

  Window window(const Extents& shape) const {
    return Run{axis, shape[axis] - 1, shape[axis], -1}.in(shape);
  }
};

}  // namespace outlive::detail::ops
