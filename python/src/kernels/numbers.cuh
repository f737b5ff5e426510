#pragma once

// The real arithmetic of arrays that plans do not have: NumPy's floor division, and activations in
// one step, by the formulas of the tape.

#include "codegen/kernels/elements.cuh"

namespace outlive::generated {

namespace op {

template <class T>
INLINE T sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

template <class T>
INLINE T softplus(T x) {
  return maximum(x, T(0)) + log1p(exp(-abs(x)));
}

template <class T>
INLINE T gelu(T x) {
  return x * T(0.5) * (1 + erf(x * T(0.7071067811865476)));
}

template <class T>
INLINE T gelu_tanh(T x) {
  return x * T(0.5) * (1 + tanh(T(0.7978845608028654) * (x + T(0.044715) * (x * x * x))));
}

}  // namespace op
}  // namespace outlive::generated
