#pragma once

/// \file
/// Each of these functions appends ordinary nodes to the tape, so they nest to any order. A
/// derivative may be with respect to any floating-point node, and is zero where nothing depends on
/// that node.

#include <functional>
#include <span>
#include <vector>

#include <outlive/tape.hpp>

namespace outlive {

/// Returns the gradient of `output`, which has one element, with respect to `input`.
OUTLIVE_API Value grad(const Value& output, const Value& input);

/// Returns that gradient with respect to each of `inputs`.
OUTLIVE_API std::vector<Value> grad(const Value& output, const std::vector<Value>& inputs);

/// Returns, for each input, the sum over the outputs of the cotangent times the Jacobian.
OUTLIVE_API std::vector<Value> vjp(const std::vector<Value>& outputs,
                                   const std::vector<Value>& inputs,
                                   const std::vector<Value>& cotangents);

/// Returns, for each output, the sum over the inputs of the Jacobian times the tangent. Of a
/// gradient, that is a Hessian-vector product.
OUTLIVE_API std::vector<Value> jvp(const std::vector<Value>& outputs,
                                   const std::vector<Value>& inputs,
                                   const std::vector<Value>& tangents);

/// Returns the same elements, with a derivative of zero.
OUTLIVE_API Value stop_gradient(const Value& x);

/// A rule is asked for the cotangent of `inputs[which]`, given that of `output`.
struct Pullback {
  std::span<const Value> inputs;
  Value output;
  Value cotangent;
  std::size_t which = 0;
};

/// It must be linear in the cotangent, and may give an empty Value for zero. It must hold no Value
/// of its own, which would keep the tape alive for ever.
using Rule = std::function<Value(const Pullback&)>;

/// Returns the elements of `output`, which was computed from `inputs`, with `rule` in place of the
/// derivative of that computation. The rule serves `jvp` and higher orders too.
OUTLIVE_API Value with_derivative(const Value& output, const std::vector<Value>& inputs, Rule rule);

}  // namespace outlive
