#pragma once

#include "math/tensor_core.hpp"

namespace outlive::detail {

// One run of math/tensor_core.hpp, and its sum.
struct KnownAnswer {
  math::Type type;
  float accumulator;
  unsigned short a[math::tensor_run_length];  // The bits of the factors.
  unsigned short b[math::tensor_run_length];
  float sum;

  // Any NaN will do for another.
  OUTLIVE_MATH bool is(float given) const {
    return sum != sum ? given != given
                      : math::bit_cast<unsigned>(given) == math::bit_cast<unsigned>(sum);
  }
};

}  // namespace outlive::detail
