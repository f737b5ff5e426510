#pragma once

// The one argument of the kernel in memory.cuh. Built by the host compiler and by NVRTC.

#include "backend/kernels/walk.hpp"
#include "math/convert.hpp"

namespace outlive::detail::cuda {

struct Move {
  enum class Kind : unsigned char { copy, fill, cast, stamp };

  Kind kind = Kind::copy;
  int size = 0;  // For a copy or a fill: bytes per step, a power of two up to 16.
  math::Type from = math::Type::f64;
  math::Type to = math::Type::f64;
  unsigned long long pattern[2] = {};
  Walk walk{};
};

}  // namespace outlive::detail::cuda
