#pragma once

// The sine and cosine of any angle, in the manner of elementary.hpp.

#include "math/functions.hpp"

namespace outlive::math {

constexpr double quarter_turn_low = 0x1.1a62633145c07p-54;  // What rounding pi / 2 lost.

// An angle as so many quarter turns and a rest of at most an eighth.
template <class T>
struct Quartered {
  int quarters;
  T rest;
};

// Payne and Hanek's way, for a large, positive angle: of its product with 2 / pi, only 192 bits
// around the point are formed.
OUTLIVE_MATH Quartered<double> quarter_exactly(double angle) {
  // The bits of 2 / pi, after three words of zeros.
  const unsigned table[] = {0,          0,          0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                            0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab, 0xdebbc561, 0xb7246e3a,
                            0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e, 0xe88235f5,
                            0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b,
                            0xbdf9283b, 0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf,
                            0x27cb09b7, 0x4f463f66, 0x9e5fea2d, 0x7527bac7, 0xebe5f17b, 0x3d0739f7,
                            0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046, 0xfc7b6bab};
  const Bits bits = bit_cast<Bits>(angle);
  const Bits significand = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
  // The bits before this one add only whole turns.
  const int first = static_cast<int>(bits >> 52) - 1075 - 2 + 96;

  unsigned product[6] = {};  // The lowest word first; the top two bits count quarters.
  for (int half = 0; half < 2; ++half) {
    Bits carry = 0;
    for (int i = 0; i + half < 6; ++i) {
      const int word = first / 32 + 5 - i;
      const auto window =
          static_cast<unsigned>((Bits{table[word]} << 32 | table[word + 1]) >> (32 - first % 32));
      carry += Bits{window} * static_cast<unsigned>(significand >> 32 * half) + product[i + half];
      product[i + half] = static_cast<unsigned>(carry);
      carry >>= 32;
    }
  }
  const bool past_half = (product[5] >> 29 & 1) != 0;
  double fraction = 0;
  for (int i = 0; i < 6; ++i) {
    const unsigned word = past_half ? ~product[i] : product[i];
    fraction = fma(fraction, 0x1p-32, static_cast<double>(i == 5 ? word << 2 >> 2 : word));
  }
  const double rest = fma(fraction, two_pi / 4, fraction * quarter_turn_low) * 0x1p-30;
  return {static_cast<int>(product[5] >> 30) + (past_half ? 1 : 0), past_half ? -rest : rest};
}

template <class T>
OUTLIVE_MATH Quartered<T> quarter(T angle) {
  if (angle > 65536) {
    const Quartered<double> exact = quarter_exactly(angle);
    return {exact.quarters, static_cast<T>(exact.rest)};
  }
  // A quarter turn in three parts.
  constexpr bool wide = sizeof(T) == 8;
  constexpr auto high = static_cast<T>(two_pi / 4);
  constexpr auto middle = static_cast<T>(wide ? quarter_turn_low : -0x1.777a5cp-25);
  constexpr auto low = static_cast<T>(wide ? -0x1.f1976b7ed8fbcp-110 : -0x1.ee59dap-50);
  const T quarters = nearest(angle * static_cast<T>(4 / two_pi));
  return {static_cast<int>(quarters),
          fma(-quarters, low, fma(-quarters, middle, fma(-quarters, high, angle)))};
}

// Of an angle that is not negative, plus `more` quarter turns.
template <class T>
OUTLIVE_MATH T sine_after(T angle, int more) {
  if (!(angle < infinity<T>())) return not_a_number<T>();
  const auto [quarters, x] = quarter(angle);
  const int quadrant = quarters + more;
  const T square = -x * x;
  const T value = (quadrant & 1) == 0
                      ? fma(x * square, factorial_series<3, 2, Binary<T>::sine_degree>(square), x)
                      : factorial_series<0, 2, Binary<T>::sine_degree + 1>(square);
  return (quadrant & 2) == 0 ? value : -value;
}

template <class T>
OUTLIVE_MATH T sin(T x) {
  const T value = sine_after(abs(x), 0);
  return sign_bit(x) ? -value : value;
}

template <class T>
OUTLIVE_MATH T cos(T x) {
  return sine_after(abs(x), 1);
}

// The sum of (-square)^k / (first + 2 k), up to a divisor of `last`.
template <int first, int last, class T>
OUTLIVE_MATH T arctangent_series(T square) {
  constexpr auto coefficient = static_cast<T>(1.0 / first);
  if constexpr (first >= last) {
    return coefficient;
  } else {
    return fma(arctangent_series<first + 2, last>(square), -square, coefficient);
  }
}

// The angle of the point (x, y). It is a multiple of pi / 4, plus or minus the arctangent of a
// number up to 1 / 2.
template <class T>
OUTLIVE_MATH T atan2(T y, T x) {
  if (x != x || y != y) return x + y;  // NOLINT(misc-redundant-expression): a NaN.
  const bool steep = abs(y) > abs(x);
  T low = steep ? abs(x) : abs(y);
  T high = steep ? abs(y) : abs(x);
  if (high == 0 || high == infinity<T>()) {
    low = high != 0 && low == high ? 1 : 0;
    high = 1;
  }
  const bool diagonal = 2 * low > high;
  const T scale = high > 1 ? T(0.5) : T(1);  // So that the sum cannot overflow.
  const T ratio =
      diagonal ? (low * scale - high * scale) / (low * scale + high * scale) : low / high;
  const T square = ratio * ratio;
  const T small =
      fma(-ratio * square, arctangent_series<3, sizeof(T) == 8 ? 53 : 25>(square), ratio);

  const int octant = steep ? 2 - int{diagonal} : int{diagonal};
  const auto eighths = static_cast<T>(sign_bit(x) ? 4 - octant : octant);
  constexpr auto eighth = static_cast<T>(two_pi / 8);
  constexpr auto eighth_low = static_cast<T>(two_pi / 8 - eighth + 3.061616997868383e-17);
  const T angle =
      fma(eighths, eighth, fma(eighths, eighth_low, steep != sign_bit(x) ? -small : small));
  return sign_bit(y) ? -angle : angle;
}

}  // namespace outlive::math
