#pragma once

#include "math/convert.hpp"

namespace outlive::math {

// Returns a b + c, for the inner loops of library kernels, whose bits may differ between backends.
// On a GPU it is one fused instruction wherever it is called. On the host it is never fused, since
// there `fma` may be a call of the C library.
template <class T>
OUTLIVE_MATH T multiply_add(T a, T b, T c) {
  c += a * b;
  return c;
}

#ifdef __CUDACC_RTC__
OUTLIVE_MATH float multiply_add(float a, float b, float c) { return __fmaf_rn(a, b, c); }
OUTLIVE_MATH double multiply_add(double a, double b, double c) { return __fma_rn(a, b, c); }
#endif

}  // namespace outlive::math
