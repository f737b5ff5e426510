#pragma once

// Elementary functions of float and double, from IEEE 754's exactly rounded operations alone, so
// that the host compiler and NVRTC give the same bits. Neither may fuse operations on its own.

#include "math/convert.hpp"

namespace outlive::math {

#ifdef __CUDACC_RTC__
OUTLIVE_MATH float fma(float a, float b, float c) { return __fmaf_rn(a, b, c); }
OUTLIVE_MATH double fma(double a, double b, double c) { return __fma_rn(a, b, c); }
OUTLIVE_MATH float sqrt(float x) { return __fsqrt_rn(x); }
OUTLIVE_MATH double sqrt(double x) { return __dsqrt_rn(x); }
#else
OUTLIVE_MATH float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
OUTLIVE_MATH double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
OUTLIVE_MATH float sqrt(float x) { return __builtin_sqrtf(x); }
OUTLIVE_MATH double sqrt(double x) { return __builtin_sqrt(x); }
#endif

template <class T>
struct Binary;

// The series stop at the term that leaves a tenth of the last place, or less.
template <>
struct Binary<float> {
  using Word = int;
  static constexpr int fraction_bits = 23;
  static constexpr int bias = 127;
  static constexpr float ln2_low = -1.904654299957768e-9F;  // What rounding ln 2 lost.
  static constexpr int exp_degree = 7;
  static constexpr int log_degree = 9;
  static constexpr int sine_degree = 9;
};

template <>
struct Binary<double> {
  using Word = Signed;
  static constexpr int fraction_bits = 52;
  static constexpr int bias = 1023;
  static constexpr double ln2_low = 2.3190468138462996e-17;
  static constexpr int exp_degree = 13;
  static constexpr int log_degree = 21;
  static constexpr int sine_degree = 17;
};

constexpr double ln2 = 0.6931471805599453;  // NOLINT(modernize-use-std-numbers)
constexpr double two_pi = 6.283185307179586;

// For an exponent of a normal number.
template <class T>
OUTLIVE_MATH T power_of_two(int exponent) {
  using Word = typename Binary<T>::Word;
  return bit_cast<T>(static_cast<Word>(exponent + Binary<T>::bias) << Binary<T>::fraction_bits);
}

// To the nearest integer, for a number far below 2^fraction_bits.
template <class T>
OUTLIVE_MATH T nearest(T x) {
  const T shift = 3 * power_of_two<T>(Binary<T>::fraction_bits - 1);
  return (x + shift) - shift;
}

template <int n>
inline constexpr double factorial = n * factorial<n - 1>;
template <>
inline constexpr double factorial<0> = 1;

// The sum of x^k / (first + k step)!, up to last!.
template <int first, int step, int last, class T>
OUTLIVE_MATH T factorial_series(T x) {
  constexpr auto coefficient = static_cast<T>(1 / factorial<first>);
  if constexpr (first >= last) {
    return coefficient;
  } else {
    return fma(factorial_series<first + step, step, last>(x), x, coefficient);
  }
}

// The sum of 2 x^k / (first + 2 k), up to 2 / last.
template <int first, int last, class T>
OUTLIVE_MATH T odd_series(T x) {
  constexpr auto coefficient = static_cast<T>(2.0 / first);
  if constexpr (first >= last) {
    return coefficient;
  } else {
    return fma(odd_series<first + 2, last>(x), x, coefficient);
  }
}

// Within -limit and limit. A NaN stays one.
template <class T>
OUTLIVE_MATH T limited(T x, T limit) {
#if __CUDA_ARCH__ >= 860
  if constexpr (sizeof(T) == 4) {
    asm("min.NaN.xorsign.abs.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
    return x;
  }
#endif
  return x > limit ? limit : x < -limit ? -limit : x;
}

// exp(x) as 2^n (1 + `excess`), where n is the integer nearest to an estimate of x / ln 2.
template <class T>
struct SplitExp {
  // 2^(n + offset), which must be a normal number. The low bits of `shifted` are n.
  OUTLIVE_MATH T scale(int offset = 0) const {
    using Word = typename Binary<T>::Word;
    const Bits exponent = static_cast<Bits>(bit_cast<Word>(shifted)) + (offset + Binary<T>::bias);
    return bit_cast<T>(static_cast<Word>(exponent << Binary<T>::fraction_bits));
  }

  T excess;
  T shifted;
};

template <int degree, class T>
OUTLIVE_MATH SplitExp<T> split_exp(T x, T estimate) {
  const T shift = 3 * power_of_two<T>(Binary<T>::fraction_bits - 1);
  const T shifted = estimate + shift;
  const T n = shifted - shift;
  const T rest = fma(-n, Binary<T>::ln2_low, fma(-n, static_cast<T>(ln2), x));
  return {fma(rest * rest, factorial_series<2, 1, degree>(rest), rest), shifted};
}

// For an x whose size is up to the bias.
template <class T>
OUTLIVE_MATH SplitExp<T> split_exp(T x) {
  return split_exp<Binary<T>::exp_degree>(x, x * static_cast<T>(1 / ln2));
}

// It has no branch, so that a thread's or a vector's elements overlap.
template <class T>
OUTLIVE_MATH T exp(T x) {
  // Past the bias the result is 0 or infinite either way.
  const SplitExp<T> split = split_exp(limited(x, static_cast<T>(Binary<T>::bias)));
  // In two steps, so that only the last can leave the normal range.
  const int first = (x < 0 ? -1 : 1) * (Binary<T>::bias / 2);
  return (1 + split.excess) * power_of_two<T>(first) * split.scale(-first);
}

// Of x 2^scale, for a positive, normal x. With x = 2^e (1 + f) and s = f / (2 + f), log(1 + f) is 2
// atanh(s).
template <class T>
OUTLIVE_MATH T log_of_normal(T x, int scale = 0) {
  using Word = typename Binary<T>::Word;
  const Word bits = bit_cast<Word>(x);
  const Word steps = (bits - bit_cast<Word>(static_cast<T>(0.7071))) >> Binary<T>::fraction_bits;
  const T f = bit_cast<T>(bits - steps * (Word{1} << Binary<T>::fraction_bits)) - 1;
  const T s = f / (2 + f);
  const T tail = s * s * odd_series<3, Binary<T>::log_degree>(s * s);
  const auto e = static_cast<T>(static_cast<int>(steps) + scale);
  // 2 s is f - s f, in which only the small term carries the division's rounding.
  return fma(e, static_cast<T>(ln2), f + fma(s, tail - f, e * Binary<T>::ln2_low));
}

template <class T>
struct Circle {
  T cosine;
  T sine;
};

// Of the angle 2 pi `turns`, for `turns` from -1 to 1.
template <class T>
OUTLIVE_MATH Circle<T> on_circle(T turns) {
  const T quarters = nearest(4 * turns);
  const T x = fma(quarters, static_cast<T>(-0.25), turns) * static_cast<T>(two_pi);
  const T square = -x * x;
  const T sine = fma(x * square, factorial_series<3, 2, Binary<T>::sine_degree>(square), x);
  const T cosine = factorial_series<0, 2, Binary<T>::sine_degree + 1>(square);
  const int quadrant = static_cast<int>(quarters);
  const Circle<T> turned = (quadrant & 1) == 0 ? Circle<T>{cosine, sine} : Circle<T>{-sine, cosine};
  return (quadrant & 2) == 0 ? turned : Circle<T>{-turned.cosine, -turned.sine};
}

}  // namespace outlive::math
