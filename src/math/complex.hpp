#pragma once

// The complex numbers of kernels, which have no <complex>. Built by the host compiler and by NVRTC.

#include "math/convert.hpp"

namespace outlive::math {

template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real real;
  Real imag;

  OUTLIVE_MATH bool operator==(Complex other) const {
    return real == other.real && imag == other.imag;
  }
  OUTLIVE_MATH void operator+=(Complex other) { *this = {real + other.real, imag + other.imag}; }
  OUTLIVE_MATH Complex operator*(Complex other) const {
    return {real * other.real - imag * other.imag, real * other.imag + imag * other.real};
  }
};

}  // namespace outlive::math
