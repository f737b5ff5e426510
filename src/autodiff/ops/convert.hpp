#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

struct Convert {
  static constexpr std::string_view name = "convert";

  DType dtype;

  ValueType infer(Types in) const { return {dtype, in[0].shape}; }
  Tensor value(Tensors in, const Type& /*out*/) const { return in[0].cast(dtype); }

  static Value derivative(const Pullback& pullback) {
    const auto& [x, y, g, which] = pullback;
    return cast(g, x[0].dtype());
  }
};

}  // namespace outlive::detail::ops
