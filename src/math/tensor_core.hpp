#pragma once

// The sum of products of `exact_tensor_core`, in ordinary arithmetic. It is what Hopper's tensor
// cores compute, as Khattak and Mikaitis describe it (arXiv 2512.07004). plan/known_answers.cpp has
// what an H200 gives in the cases that they leave open.

#include "math/functions.hpp"

namespace outlive::math {

// A tensor core adds so many products to its accumulator at once.
inline constexpr int tensor_run_length = 16;

// Each chain of so many terms has one accumulator, which starts at +0. The chains are added in
// order, to +0, so a long sum can be split between multiprocessors.
inline constexpr int tensor_chain_length = 4096;

// The exponent that the subnormals of a format share with its smallest normal numbers.
OUTLIVE_MATH constexpr int least_exponent(Type type) { return type == Type::f16 ? -14 : -126; }

OUTLIVE_MATH int exponent_of(float x, int least) {
  const int exponent = static_cast<int>(bit_cast<unsigned>(x) >> 23 & 0xff) - 127;
  return exponent < least ? least : exponent;
}

// Toward zero, with subnormals. What is too great for an f32 becomes an infinity, and what is too
// small becomes +0, whatever its sign.
OUTLIVE_MATH float cut_to_float(double x) {
  if (x > -0x1p-149 && x < 0x1p-149) return 0;
  // NOLINTNEXTLINE(readability-simplify-boolean-expr): this form also holds for a NaN.
  if (!(x > -0x1p128 && x < 0x1p128)) return x < 0 ? -infinity<float>() : infinity<float>();
  const auto near = static_cast<float>(x);
  const bool too_far = x < 0 ? near < x : near > x;
  return too_far ? bit_cast<float>(bit_cast<unsigned>(near) - 1) : near;
}

// Adds one run of `count` products to `sum`. `a(i)` and `b(i)` give the factors as floats, and
// `least` is the least exponent of their format.
template <class A, class B>
OUTLIVE_MATH float add_tensor_run(float sum, int count, int least, const A& a, const B& b) {
  // A product is exact in a double, so this is finite unless a factor or the accumulator is not.
  double ordinary = sum;
  int top = sum != 0 ? exponent_of(sum, -126) : -133;
  for (int i = 0; i < count; ++i) {
    const double product = static_cast<double>(a(i)) * b(i);
    const int exponent = exponent_of(a(i), least) + exponent_of(b(i), least);
    ordinary += product;
    if (product != 0 && exponent > top) top = exponent;
  }
  // NOLINTNEXTLINE(readability-simplify-boolean-expr): this form also holds for a NaN.
  if (!(ordinary > -infinity<double>() && ordinary < infinity<double>()))
    return static_cast<float>(ordinary);

  // Each term is cut toward zero, to a multiple of 2^(top - 25).
  const auto per_unit = power_of_two<double>(25 - top);
  auto units = static_cast<Signed>(sum * per_unit);
  for (int i = 0; i < count; ++i)
    units += static_cast<Signed>(static_cast<double>(a(i)) * b(i) * per_unit);
  return cut_to_float(static_cast<double>(units) * power_of_two<double>(top - 25));
}

// Adds `count` products to `sum`, run by run.
template <class A, class B>
OUTLIVE_MATH float add_tensor_chain(float sum, int count, int least, const A& a, const B& b) {
  for (int first = 0; first < count; first += tensor_run_length) {
    sum = add_tensor_run(
        sum, count - first < tensor_run_length ? count - first : tensor_run_length, least,
        [&](int i) { return a(first + i); }, [&](int i) { return b(first + i); });
  }
  return sum;
}

}  // namespace outlive::math
