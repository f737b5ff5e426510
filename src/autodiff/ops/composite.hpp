#pragma once

#include "autodiff/ops/attention.hpp"

namespace outlive::detail::ops {

// A function that a backend may compute as a whole. Its first input is its decomposition into
// primitives, which defines it, and the others are the operands that this was computed from.
//
// The gradient for one operand is a Composite too, whose last operand is the result's cotangent.
struct Composite {
  static constexpr std::string_view name = "composite";

  enum class Function : std::uint8_t { attention, gelu_tanh };

  Function function;
  Attention attention{};
  std::optional<std::size_t> gradient_for{};

  static ValueType infer(Types in) { return in[0]; }

  // Attention has a definition of its own in `exact_tensor_core`, but for the gradient of a bias.
  Tensor value(Tensors in, const Type& out, const Sizes& /*sizes*/, Numerics numerics) const {
    if (function != Function::attention || !attention.is_dense() || gradient_for > 2 ||
        !sums_as_tensor_cores(numerics, out.dtype)) {
      return in[0];
    }
    return gradient_for ? attention.gradient_by_rule(in, *gradient_for)
                        : attention.result_by_rule(in);
  }

  // That of the decomposition. See derivatives.cpp for when it is a Composite again.
  static Value derivative(const Pullback& pullback);

  std::string attributes() const {
    return text("{}{}", function == Function::attention ? "attention" : "gelu_tanh",
                gradient_for ? text(" gradient {}", *gradient_for) : "");
  }
};

// Its input, as a node that nothing else uses. A derivative by it leaves out the input's other
// uses.
struct Identity {
  static constexpr std::string_view name = "identity";

  static ValueType infer(Types in) { return in[0]; }
  static Tensor value(Tensors in, const Type& /*out*/) { return in[0]; }
  static Value derivative(const Pullback& pullback) {
    return detail::apply(Identity(), {pullback.cotangent});
  }
};

inline Value Composite::derivative(const Pullback& pullback) {
  return pullback.which == 0 ? Identity::derivative(pullback) : Value();
}

}  // namespace outlive::detail::ops
