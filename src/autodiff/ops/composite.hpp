#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// A function that a backend may compute as a whole. Its first input is its decomposition into
// primitives, which defines it, and the others are the operands that this was computed from.
//
// The gradient for one operand is a Composite too, whose last operand is the result's cotangent.
struct Composite {
  static constexpr std::string_view name = "composite";

  enum class Function : std::uint8_t { attention, gelu_tanh };

  Function function;
  bool causal = false;
  double scale = 1;
  std::optional<std::size_t> gradient_for{};

  static ValueType infer(Types in) { return in[0]; }
  static Tensor value(Tensors in, const Type& /*out*/) { return in[0]; }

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
