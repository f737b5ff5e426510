#pragma once

// The elementwise primitives of the tape. The interpreter and the generated kernels both compute
// with these functions, on float, double and the integer types.

#include "math/functions.hpp"
#include "math/power.hpp"
#include "math/trigonometric.hpp"

// A row has the name, the number of operands, the dtypes that they may have, the cost in
// instructions for f32, and the op of StableHLO if there is one.
// clang-format off
#define OUTLIVE_PRIMITIVES(X)                           \
  X(same,         1, all,      1,  "")                  \
  X(where,        3, all,      1,  "select")            \
  X(equal,        2, all,      1,  "")                  \
  X(less,         2, all,      1,  "")                  \
  X(less_equal,   2, all,      1,  "")                  \
  X(add,          2, numbers,  1,  "add")               \
  X(subtract,     2, numbers,  1,  "subtract")          \
  X(multiply,     2, numbers,  1,  "multiply")          \
  X(divide,       2, floats,   4,  "divide")            \
  X(floor_divide, 2, numbers,  30, "")                  \
  X(remainder,    2, numbers,  30, "")                  \
  X(power,        2, numbers,  9,  "power")             \
  X(maximum,      2, all,      1,  "maximum")           \
  X(minimum,      2, all,      1,  "minimum")           \
  X(bitwise_and,  2, integers, 1,  "and")               \
  X(bitwise_or,   2, integers, 1,  "or")                \
  X(bitwise_xor,  2, integers, 1,  "xor")               \
  X(shift_left,   2, integers, 1,  "shift_left")        \
  X(shift_right,  2, integers, 1,  "")                  \
  X(negate,       1, numbers,  1,  "negate")            \
  X(abs,          1, floats,   1,  "abs")               \
  X(floor,        1, floats,   1,  "floor")             \
  X(round,        1, floats,   1,  "round_nearest_even") \
  X(exp,          1, floats,   9,  "exponential")       \
  X(expm1,        1, floats,   9,  "exponential_minus_one") \
  X(log,          1, floats,   9,  "log")               \
  X(log1p,        1, floats,   9,  "log_plus_one")      \
  X(sqrt,         1, floats,   4,  "sqrt")              \
  X(tanh,         1, floats,   9,  "tanh")              \
  X(sin,          1, floats,   9,  "sine")              \
  X(cos,          1, floats,   9,  "cosine")            \
  X(atan2,        2, floats,   20, "atan2")             \
  X(erf,          1, floats,   9,  "chlo.erf")
// clang-format on

namespace outlive::math::op {

template <class T>
inline constexpr bool is_real = false;
template <>
inline constexpr bool is_real<float> = true;
template <>
inline constexpr bool is_real<double> = true;

#ifdef __CUDACC_RTC__
OUTLIVE_MATH double rounded_down(double x) { return ::floor(x); }
OUTLIVE_MATH float rounded_down(float x) { return ::floorf(x); }
OUTLIVE_MATH double rounded_to_even(double x) { return ::rint(x); }
OUTLIVE_MATH float rounded_to_even(float x) { return ::rintf(x); }
OUTLIVE_MATH double truncated_rest(double a, double b) { return ::fmod(a, b); }
#else
OUTLIVE_MATH double rounded_down(double x) { return __builtin_floor(x); }
OUTLIVE_MATH float rounded_down(float x) { return __builtin_floorf(x); }
OUTLIVE_MATH double rounded_to_even(double x) { return __builtin_rint(x); }
OUTLIVE_MATH float rounded_to_even(float x) { return __builtin_rintf(x); }
OUTLIVE_MATH double truncated_rest(double a, double b) { return __builtin_fmod(a, b); }
#endif

// Integers are computed without a sign, so that they wrap.
template <class T>
OUTLIVE_MATH auto wrapping(T x) {
  if constexpr (is_real<T>) {
    return x;
  } else if constexpr (sizeof(T) == 8) {
    return static_cast<unsigned long long>(x);
  } else {
    return static_cast<unsigned>(x);
  }
}

template <class T>
OUTLIVE_MATH bool is_negative(T x) {
  if constexpr (T(-1) < T(0)) return x < 0;
  return false;
}

template <class T>
OUTLIVE_MATH T same(T x) {
  return x;
}
template <class T>
OUTLIVE_MATH T where(bool mask, T a, T b) {
  return mask ? a : b;
}

// NVRTC leaves arithmetic on constants unfolded where it gives a NaN, and then takes that result
// for equal to itself. This hides from it that two operands are the same, and costs no instruction.
template <class T>
OUTLIVE_MATH T opaque(T x) {
#ifdef __CUDACC_RTC__
  if constexpr (is_real<T> && sizeof(T) == 8) asm("" : "+d"(x));
  if constexpr (is_real<T> && sizeof(T) == 4) asm("" : "+f"(x));
#endif
  return x;
}
template <class T>
OUTLIVE_MATH bool equal(T a, T b) {
  return opaque(a) == b;
}
template <class T>
OUTLIVE_MATH bool less(T a, T b) {
  return a < b;
}
template <class T>
OUTLIVE_MATH bool less_equal(T a, T b) {
  return opaque(a) <= b;
}

template <class T>
OUTLIVE_MATH T add(T a, T b) {
  return T(wrapping(a) + wrapping(b));
}
template <class T>
OUTLIVE_MATH T subtract(T a, T b) {
  return T(wrapping(a) - wrapping(b));
}
template <class T>
OUTLIVE_MATH T multiply(T a, T b) {
#if !defined(__CUDACC_RTC__) && defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
  // Where sums and differences of products alternate, GCC 12.2 fuses them as it vectorises, in
  // spite of -ffp-contract=off. It does not look through this barrier.
  if constexpr (is_real<T>) return __builtin_assoc_barrier(a * b);
#endif
  return T(wrapping(a) * wrapping(b));
}
template <class T>
OUTLIVE_MATH T negate(T x) {
  return T(-wrapping(x));
}
template <class T>
OUTLIVE_MATH T divide(T a, T b) {
  return a / b;
}

// It has the sign of b. Integers that are divided by zero give zero, as in NumPy.
template <class T>
OUTLIVE_MATH T remainder(T a, T b) {
  T rest = 0;
  if constexpr (is_real<T>) {
    rest = T(truncated_rest(a, b));
    if (rest == 0) return b < 0 ? T(-0.0) : T(0);
  } else if (b != 0 && !(is_negative(b) && b == T(-1))) {
    rest = T(a % b);
  }
  return rest != 0 && is_negative(rest) != is_negative(b) ? T(rest + b) : rest;
}

template <class T>
OUTLIVE_MATH T floor_divide(T a, T b) {
  if constexpr (is_real<T>) {
    if (b == 0) return a / b;
    const T rest = T(truncated_rest(a, b));
    const T whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? T(1) : T(0));
    const T below = rounded_down(whole);
    return whole == 0 ? T(0) * (a / b) : whole - below > T(0.5) ? below + 1 : below;
  } else {
    if (b == 0) return 0;
    if (is_negative(b) && b == T(-1)) return negate(a);
    return T(a / b - (a % b != 0 && is_negative(a) != is_negative(b) ? 1 : 0));
  }
}

// An integer with a negative exponent gives the quotient, truncated.
template <class T>
OUTLIVE_MATH T power(T base, T exponent) {
  if constexpr (is_real<T>) {
    return math::pow(base, exponent);
  } else {
    if (is_negative(exponent) && base != 1 && base != T(-1)) return 0;
    T product = 1;
    for (auto bits = wrapping(exponent); bits != 0; bits /= 2, base = multiply(base, base)) {
      if (bits % 2 != 0) product = multiply(product, base);
    }
    return product;
  }
}

// A NaN wins, and -0 is less than +0.
template <bool greatest, class T>
OUTLIVE_MATH T extreme(T a, T b) {
  const T chosen = (greatest ? a < b : b < a) ? b : a;
  if constexpr (is_real<T>) {
    using Word = typename Binary<T>::Word;
    const Word left = bit_cast<Word>(a);
    const Word right = bit_cast<Word>(b);
    const T tied = bit_cast<T>(greatest ? left & right : left | right);
    return b != b ? b : a == b ? tied : chosen;  // NOLINT(misc-redundant-expression): a NaN.
  } else {
    return chosen;
  }
}
template <class T>
OUTLIVE_MATH T maximum(T a, T b) {
  return extreme<true>(a, b);
}
template <class T>
OUTLIVE_MATH T minimum(T a, T b) {
  return extreme<false>(a, b);
}

template <class T>
OUTLIVE_MATH T bitwise_and(T a, T b) {
  return T(a & b);
}
template <class T>
OUTLIVE_MATH T bitwise_or(T a, T b) {
  return T(a | b);
}
template <class T>
OUTLIVE_MATH T bitwise_xor(T a, T b) {
  return T(a ^ b);
}

// As in NumPy, a count that is negative or past the width shifts every bit out.
template <class T>
OUTLIVE_MATH T shift_left(T x, T count) {
  return wrapping(count) < 8 * sizeof(T) ? T(wrapping(x) << count) : T(0);
}
template <class T>
OUTLIVE_MATH T shift_right(T x, T count) {
  return wrapping(count) < 8 * sizeof(T) ? T(x >> count) : is_negative(x) ? T(-1) : T(0);
}

template <class T>
OUTLIVE_MATH T floor(T x) {
  return rounded_down(x);
}
template <class T>
OUTLIVE_MATH T round(T x) {
  return rounded_to_even(x);
}
template <class T>
OUTLIVE_MATH T atan2(T y, T x) {
  return math::atan2(y, x);
}

#define OUTLIVE_FUNCTION(name) \
  template <class T>           \
  OUTLIVE_MATH T name(T x) {   \
    return math::name(x);      \
  }
OUTLIVE_FUNCTION(abs)
OUTLIVE_FUNCTION(sqrt)
OUTLIVE_FUNCTION(exp)
OUTLIVE_FUNCTION(expm1)
OUTLIVE_FUNCTION(log)
OUTLIVE_FUNCTION(log1p)
OUTLIVE_FUNCTION(tanh)
OUTLIVE_FUNCTION(sin)
OUTLIVE_FUNCTION(cos)
OUTLIVE_FUNCTION(erf)
#undef OUTLIVE_FUNCTION

}  // namespace outlive::math::op
