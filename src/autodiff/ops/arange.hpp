#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

struct Arange {
  static constexpr std::string_view name = "arange";

  Extent count;

  ValueType infer(Types /*in*/) const { return {DType::i64, {count}}; }

  static Tensor value(Tensors /*in*/, const Type& out) {
    std::vector<std::int64_t> values(out.shape[0]);
    for (std::int64_t i = 0; i < out.shape[0]; ++i) values[i] = i;
    return values;
  }

  static Value derivative(const Pullback& /*pullback*/) { return {}; }
};

}  // namespace outlive::detail::ops
