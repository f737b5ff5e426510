#pragma once

#include <outlive/jit.hpp>

namespace outlive::detail::cuda {

// The sources of our own kernels, each with what it includes.

inline jit::Source memory_kernel_source() {
  jit::Source source{.name = "move_elements"};
  source.code =
#include "embedded/backend/cuda/memory_kernel.cuh.inc"
      ;
  source.headers["backend/cuda/memory_kernel.hpp"] =
#include "embedded/backend/cuda/memory_kernel.hpp.inc"
      ;
  source.headers["math/convert.hpp"] =
#include "embedded/math/convert.hpp.inc"
      ;
  source.headers["math/walk.hpp"] =
#include "embedded/math/walk.hpp.inc"
      ;
  return source;
}

inline jit::Source fft_kernel_source() {
  jit::Source source{.name = "fix_transform"};
  source.code =
#include "embedded/backend/cuda/fft_kernel.cuh.inc"
      ;
  source.headers["backend/cuda/fft_kernel.hpp"] =
#include "embedded/backend/cuda/fft_kernel.hpp.inc"
      ;
  return source;
}

}  // namespace outlive::detail::cuda
