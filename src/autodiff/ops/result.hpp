#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// One result of its input, an op that has several. Whoever meets that op fills these in.
struct Result {
  static constexpr std::string_view name = "result";

  std::size_t which;
  ValueType type;

  ValueType infer(Types /*in*/) const { return type; }
  static Tensor value(Tensors /*in*/, const Type& /*out*/) { return {}; }
  static Value derivative(const Pullback& /*pullback*/) { return {}; }
  std::string attributes() const { return std::to_string(which); }
};

}  // namespace outlive::detail::ops
