#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

struct Constant {
  static constexpr std::string_view name = "constant";

  Tensor tensor;

  ValueType infer(Types /*in*/) const { return {tensor.dtype(), tensor.shape()}; }
  Tensor value(Tensors /*in*/, const Type& /*out*/) const { return tensor; }
  static Value derivative(const Pullback& /*pullback*/) { return {}; }

  std::string attributes() const { return to_string(tensor); }
};

}  // namespace outlive::detail::ops
