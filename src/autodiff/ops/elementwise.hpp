#pragma once

#include "autodiff/op.hpp"
#include "autodiff/primitive.hpp"

namespace outlive::detail::ops {

// One of the functions of math/primitives.hpp, on operands of one shape.
struct Elementwise {
  static constexpr std::string_view name = "elementwise";

  Primitive function;

  ValueType infer(Types in) const;
  Tensor value(Tensors in, const Type& out) const;
  Value derivative(const Pullback& pullback) const;
};

// Appends one, with an Op that all nodes of this function share.
Value elementwise(Primitive function, std::initializer_list<Value> inputs);

}  // namespace outlive::detail::ops
