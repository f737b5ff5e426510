#pragma once

// The elements of a batch of matrices. Built by the host compiler and by NVRTC.

#include "math/convert.hpp"

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace outlive::detail::linalg {

#ifndef __CUDACC_RTC__
using std::fabs, std::fmax, std::ilogb, std::isfinite, std::ldexp;
#endif

// Strides are in bytes.
struct Strided {
  char* data = nullptr;
  long long member_stride = 0;
  long long row_stride = 0;
  long long column_stride = 0;

  OUTLIVE_MATH char* at(long long member, int row, int column) const {
    return data + member * member_stride + row * row_stride + column * column_stride;
  }
};

// A real number has one part, and a complex one two.
template <class Real, int count>
struct alignas(count * sizeof(Real)) Number {
  Real parts[count];

  OUTLIVE_MATH bool finite() const { return isfinite(parts[0]) && isfinite(parts[count - 1]); }

  // Within a factor of the square root of 2 of the modulus, and it cannot overflow.
  OUTLIVE_MATH Real magnitude() const { return fmax(fabs(parts[0]), fabs(parts[count - 1])); }

  OUTLIVE_MATH void conjugate() {
    if constexpr (count == 2) parts[1] = -parts[1];
  }
  OUTLIVE_MATH void make_real() {
    if constexpr (count == 2) parts[1] = 0;
  }
  OUTLIVE_MATH void scale(int exponent) {
    for (Real& part : parts) part = ldexp(part, exponent);
  }
};

// Calls `visit` with a zero of that type, and the arguments. NVRTC takes no generic lambda.
template <class Visit, class... Arguments>
OUTLIVE_MATH void with_number(math::Type type, const Visit& visit, const Arguments&... arguments) {
  switch (type) {
    case math::Type::f32: return visit(Number<float, 1>{}, arguments...);
    case math::Type::f64: return visit(Number<double, 1>{}, arguments...);
    case math::Type::complex64: return visit(Number<float, 2>{}, arguments...);
    default: return visit(Number<double, 2>{}, arguments...);
  }
}

// A word that starts as 0 keeps the least, or the greatest, of the positive values that it is
// given. Many threads of a GPU share one; the CPU uses a single thread.
OUTLIVE_MATH void keep_least(int& word, int value) {
#ifdef __CUDACC_RTC__
  if (atomicCAS(&word, 0, value) != 0) atomicMin(&word, value);
#else
  if (word == 0 || value < word) word = value;
#endif
}

OUTLIVE_MATH void keep_greatest(int& word, int value) {
  if (value <= word) return;
#ifdef __CUDACC_RTC__
  atomicMax(&word, value);
#else
  word = value;
#endif
}

}  // namespace outlive::detail::linalg
