#pragma once

// The real arithmetic of arrays that plans do not have: NumPy's floor division, and activations in
// one step, by the formulas of the tape.

#include "codegen/kernels/elements.cuh"

namespace outlive::generated {

namespace op {

// A negative exponent gives the quotient, truncated.
template <class T>
INLINE T whole_power(T base, T exponent) {
  if (exponent < 0 && base != 1 && base != T(-1)) return 0;
  T product = 1;
  for (u64 bits = u64(exponent); bits != 0; bits /= 2, base = multiply(base, base)) {
    if (bits % 2 != 0) product = multiply(product, base);
  }
  return product;
}

// It has the sign of b. Integers that are divided by zero give zero, as in NumPy.
template <class T>
INLINE T remainder(T a, T b) {
  T rest = 0;
  if constexpr (is_real<T>) {
    rest = T(::fmod(f64(a), f64(b)));
    if (rest == 0) return b < 0 ? T(-0.0) : T(0);
  } else if (b != 0 && !(b < 0 && b == T(-1))) {
    rest = a % b;
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
INLINE T floor_divide(T a, T b) {
  if constexpr (is_real<T>) {
    if (b == 0) return a / b;
    const T rest = T(::fmod(f64(a), f64(b)));
    const T whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
    const T below = T(::floor(f64(whole)));
    return whole == 0 ? T(0) * (a / b) : whole - below > T(0.5) ? below + 1 : below;
  } else {
    if (b == 0) return 0;
    if (b < 0 && b == T(-1)) return negate(a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  }
}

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
