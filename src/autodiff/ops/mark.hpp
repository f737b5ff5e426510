#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// One use of a function that is composed of primitives, and that a library may compute as a whole.
struct Composite {
  enum class Function : std::uint8_t { attention, gelu_tanh };

  Function function;
  bool causal = false;
  double scale = 1;
};

// Its input, unchanged. It shows the compiler where a Composite begins and ends, and its
// derivative does the same for the gradient.
struct Mark {
  static constexpr std::string_view name = "mark";
  static constexpr int result = 3;

  std::shared_ptr<const Composite> composite;
  int part;       // The operand, or `result`.
  int order = 0;  // Of the derivative.

  static Type infer(Types in) { return in[0]; }

  static Tensor value(Tensors in, const Type& /*out*/) { return in[0]; }

  Value derivative(const Pullback& pullback) const {
    return detail::apply(Mark{composite, part, order + 1}, {pullback.cotangent});
  }

  std::string attributes() const {
    return text("{}{} {}",
                composite->function == Composite::Function::attention ? "attention" : "gelu_tanh",
                std::string(order, '\''), part == result ? "result" : std::to_string(part));
  }
};

}  // namespace outlive::detail::ops
