#pragma once

// Complex numbers. At zeros, infinities and NaN the functions follow NumPy, which follows Annex G
// of the C standard. None overflows on the way to a result that is finite.

#include "codegen/kernels/elements.cuh"

namespace outlive::generated {

template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real real;
  Real imag;
};
using complex64 = Complex<f32>;
using complex128 = Complex<f64>;

template <class T>
constexpr bool is_complex = is<T, complex64> || is<T, complex128>;

namespace op {

template <class R>
INLINE Complex<R> multiply(Complex<R> a, Complex<R> b) {
  return {multiply(a.real, b.real) - multiply(a.imag, b.imag),
          multiply(a.real, b.imag) + multiply(a.imag, b.real)};
}

// Smith's method, which squares nothing.
template <class R>
INLINE Complex<R> divide(Complex<R> a, Complex<R> b) {
  if (b.real == 0 && b.imag == 0) return {a.real / abs(b.real), a.imag / abs(b.real)};
  if (abs(b.real) < abs(b.imag)) {
    a = {a.imag, -a.real};
    b = {b.imag, -b.real};
  }
  const R ratio = b.imag / b.real;
  const R scale = b.real + b.imag * ratio;
  return {(a.real + multiply(a.imag, ratio)) / scale, (a.imag - multiply(a.real, ratio)) / scale};
}

template <class R>
INLINE R magnitude(Complex<R> x) {
  // A part this small adds nothing, and CUDA's hypot would round the largest number up to infinity.
  const R real = abs(x.real);
  const R imag = abs(x.imag);
  if (imag < real * R(0x1p-60)) return real;
  if (real < imag * R(0x1p-60)) return imag;
  return R(::hypot(f64(x.real), f64(x.imag)));
}

template <class R>
INLINE bool is_infinite(R x) {
  return abs(x) == math::infinity<R>();
}

template <class R>
INLINE bool is_finite(R x) {
  return abs(x) < math::infinity<R>();
}

template <class R>
INLINE R with_sign_of(R sign, R size) {
  return math::sign_bit(sign) ? -size : size;
}

// A power of two by whose square to multiply `x`, so that its magnitude is a normal number.
template <class R>
INLINE R root_of_scale(Complex<R> x) {
  const R larger = maximum(abs(x.real), abs(x.imag));
  if (larger > R(is<R, f32> ? 0x1p126 : 0x1p1022)) return R(0.5);
  return larger < R(is<R, f32> ? 0x1p-124 : 0x1p-1020) ? R(0x1p27) : R(1);
}

template <class R>
INLINE R scaled_magnitude(Complex<R> x, R scale) {
  return magnitude(Complex<R>{x.real * scale, x.imag * scale});
}

template <class R>
INLINE Complex<R> exp(Complex<R> x) {
  if (is_infinite(x.real) && !is_finite(x.imag)) {
    if (x.real < 0) return {0, with_sign_of(x.imag, R(0))};
    return {x.real, x.imag - x.imag};
  }
  // A radius that would overflow is applied in two halves, since the parts may still be finite.
  const bool in_halves = x.real > R(is<R, f32> ? 88 : 709);
  const R radius = exp(in_halves ? x.real / 2 : x.real);
  const R rest = in_halves ? radius : 1;
  return {radius * cos(x.imag) * rest, x.imag == 0 ? x.imag : radius * sin(x.imag) * rest};
}

template <class R>
INLINE Complex<R> log(Complex<R> x) {
  const R angle = R(::atan2(f64(x.imag), f64(x.real)));
  const R root = root_of_scale(x);
  const R size = scaled_magnitude(x, root * root);
  if (root != 1) return {log(size) - 2 * log(root), angle};
  if (size > R(0.71) && size < R(1.73)) {  // Near 1, the rounding of the magnitude would show.
    const R larger = maximum(abs(x.real), abs(x.imag));
    const R smaller = minimum(abs(x.real), abs(x.imag));
    return {log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2, angle};
  }
  return {log(size), angle};
}

template <class R>
INLINE Complex<R> sqrt(Complex<R> x) {
  if (is_infinite(x.imag)) return {abs(x.imag), x.imag};
  const R root = root_of_scale(x);
  const R scale = root * root;
  const R large = sqrt(abs(x.real) * scale / 2 + scaled_magnitude(x, scale) / 2) / root;
  const R small = large == 0 ? 0 : abs(x.imag) / (2 * large);
  return {x.real < 0 ? small : large, with_sign_of(x.imag, x.real < 0 ? large : small)};
}

// The product of C, in which an infinity times anything but zero or NaN stays an infinity.
template <class R>
INLINE Complex<R> multiply_keeping_infinities(Complex<R> a, Complex<R> b) {
  const Complex<R> product = multiply(a, b);
  if (product.real == product.real || product.imag == product.imag) return product;
  const auto direction = [](Complex<R> x) {
    const bool infinite = is_infinite(x.real) || is_infinite(x.imag);
    const auto of = [&](R part) {
      return infinite || part != part ? with_sign_of(part, R(is_infinite(part))) : part;
    };
    return Complex<R>{of(x.real), of(x.imag)};
  };
  if (!is_infinite(a.real) && !is_infinite(a.imag) && !is_infinite(b.real) && !is_infinite(b.imag))
    return product;
  const Complex<R> towards = multiply(direction(a), direction(b));
  return {towards.real * math::infinity<R>(), towards.imag * math::infinity<R>()};
}

// By products, which are exact for small whole numbers, as in `1j ** 3`.
template <class R>
INLINE Complex<R> power_by_squaring(Complex<R> base, int exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return multiply(base, base);
  if (exponent == 3) return multiply(base, multiply(base, base));
  const Complex<R> one{1, 0};
  Complex<R> product = one;
  for (int bits = exponent < 0 ? -exponent : exponent; bits != 0; bits /= 2) {
    if (bits % 2 != 0) product = multiply(product, base);
    base = multiply(base, base);
  }
  return exponent < 0 ? divide(one, product) : product;
}

template <class R>
INLINE Complex<R> power(Complex<R> a, Complex<R> b) {
  if (b.real == 0 && b.imag == 0) return {1, 0};
  if (a.real == 0 && a.imag == 0) {
    const R part = b.real > 0 ? R(0) : R(math::bit_cast<f64>(math::nan_bits));
    return {part, part};
  }
  if (b.imag == 0 && abs(b.real) < 100 && b.real == R(int(b.real)))
    return power_by_squaring(a, int(b.real));
  return exp(multiply_keeping_infinities(b, log(a)));
}

}  // namespace op
}  // namespace outlive::generated
