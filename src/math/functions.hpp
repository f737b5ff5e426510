#pragma once

// More functions in the manner of elementary.hpp, for all arguments. Their bits are part of
// `exact`.

#include "math/elementary.hpp"

namespace outlive::math {

template <class T>
OUTLIVE_MATH T infinity() {
  return power_of_two<T>(Binary<T>::bias + 1);
}

template <class T>
OUTLIVE_MATH T not_a_number() {
  return static_cast<T>(bit_cast<double>(nan_bits));
}

template <class T>
OUTLIVE_MATH bool sign_bit(T x) {
  return bit_cast<typename Binary<T>::Word>(x) < 0;
}

// The size of x, with the sign of `other`.
#ifdef __CUDACC_RTC__
OUTLIVE_MATH float with_sign_of(float x, float other) { return ::copysignf(x, other); }
OUTLIVE_MATH double with_sign_of(double x, double other) { return ::copysign(x, other); }
#else
OUTLIVE_MATH float with_sign_of(float x, float other) { return __builtin_copysignf(x, other); }
OUTLIVE_MATH double with_sign_of(double x, double other) { return __builtin_copysign(x, other); }
#endif

template <class T>
OUTLIVE_MATH T abs(T x) {
  return sign_bit(x) ? -x : x;
}

template <class T, class... Rest>
OUTLIVE_MATH T polynomial(T x, double constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return static_cast<T>(constant);
  } else {
    return fma(polynomial(x, rest...), x, static_cast<T>(constant));
  }
}

// For an x whose exp is a normal number.
template <class T>
OUTLIVE_MATH T moderate_expm1(T x) {
  // Up to 0.4 nothing is halved, or the two terms below would cancel.
  const T estimate = with_sign_of(x, T{1}) < static_cast<T>(0.41) ? 0 : x * static_cast<T>(1 / ln2);
  const SplitExp<T> split = split_exp<Binary<T>::exp_degree + 1>(x, estimate);
  return fma(split.scale(), split.excess, split.scale() - 1);
}

template <class T>
OUTLIVE_MATH T expm1(T x) {
  // Past this, one of the two terms is lost in the other.
  constexpr T limit = Binary<T>::fraction_bits;
  if (!(x > -limit && x < limit)) return exp(x) - 1;
  return x == 0 ? x : moderate_expm1(x);
}

template <class T>
OUTLIVE_MATH T log(T x) {
  if (!(x > 0)) return x == 0 ? -infinity<T>() : not_a_number<T>();
  if (x == infinity<T>()) return x;
  const int boost = x < power_of_two<T>(1 - Binary<T>::bias) ? Binary<T>::fraction_bits : 0;
  return log_of_normal(x * power_of_two<T>(boost), -boost);
}

template <class T>
OUTLIVE_MATH T log1p(T x) {
  const T sum = 1 + x;
  if (sum == 1) return x;
  if (!(sum > 0 && sum < infinity<T>())) return log(sum);
  return log_of_normal(sum) + (x - (sum - 1)) / sum;  // The second term is what the sum lost.
}

// a / b, for a quotient of 0 or of normal numbers that are far from overflow and underflow. A GPU
// then needs only the fast path of its division, which rounds correctly too.
template <class T>
OUTLIVE_MATH T moderate_quotient(T a, T b) {
#ifdef __CUDACC_RTC__
  if constexpr (sizeof(T) == 4) {
    float estimate;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(b));
    const float reciprocal = fma(estimate, fma(-b, estimate, 1.0F), estimate);
    const float quotient = a * reciprocal;
    return fma(reciprocal, fma(-b, quotient, a), quotient);
  }
#endif
  return a / b;
}

template <class T>
OUTLIVE_MATH T tanh(T x) {
  const T size = limited(with_sign_of(x, T{1}), T{20});  // From there on the result rounds to 1.
  const T grown = moderate_expm1(2 * size);
  const T quotient = moderate_quotient(size > 1 ? 2 : grown, grown + 2);
  return with_sign_of(size > 1 ? 1 - quotient : quotient, x);
}

// The polynomials interpolate at Chebyshev nodes. This one is erf(x) / x - 1 in x^2, up to 1.
template <class T>
OUTLIVE_MATH T erf_below_one(T x) {
  const T square = x * x;
  const T excess =
      sizeof(T) == 8
          ? polynomial(square, 0.1283791670955126, -0.3761263890318375, 0.11283791670954879,
                       -0.026866170645076792, 0.0052239776248180145, -0.000854832698083379,
                       0.0001205533111164271, -1.4925595266831182e-05, 1.6461000484121368e-06,
                       -1.6350312701054695e-07, 1.4659775274047436e-08, -1.1372848856791674e-09,
                       5.957176147748911e-11)
          : polynomial(square, 0.128379166, -0.376126267, 0.112835947, -0.026854212, 0.00518908742,
                       -0.000801686429, 7.87587506e-05);
  return fma(x, excess, x);
}

// This one is erfc(x) exp(x^2) in (x - 2) / (x + 2), from 1 up to where erf rounds to 1.
template <class T>
OUTLIVE_MATH T erf_from_one(T x) {
  constexpr bool wide = sizeof(T) == 8;
  constexpr T limit = wide ? 6 : 4;
  const T size = x < limit ? x : limit;
  const T u = moderate_quotient(size - 2, size + 2);
  const T scaled =
      wide ? polynomial(u, 0.2553956763105057, -0.4271858474139585, 0.24165819424248763,
                        -0.07897858101571269, 0.0037328924016564484, 0.006997461739200575,
                        -0.0008471431229415333, -0.0009819771114740715, 4.355265359817883e-05,
                        0.00017436477257256738, 2.7560352756678313e-05, -2.7640727821912852e-05,
                        -1.4166339069117108e-05, 1.859427387429402e-06, 4.146302183268488e-06,
                        -2.22812957637235e-07)
           : polynomial(u, 0.255395676, -0.42718599, 0.241658202, -0.0789683061, 0.00373237176,
                        0.00681114013, -0.000837975439);
  const SplitExp<T> split = split_exp(-(size * size));
  return fma(-((1 + split.excess) * split.scale()), scaled, T{1});
}

// It has no branch, since a warp or a vector would mostly take both sides.
template <class T>
OUTLIVE_MATH T erf(T x) {
  const T size = abs(x);
  const T near = erf_below_one(x);
  const T far = erf_from_one(size);
  const T signed_far = sign_bit(x) ? -far : far;
  return size >= 1 ? signed_far : near;
}

}  // namespace outlive::math
