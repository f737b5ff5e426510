#pragma once

#include <outlive/jit.hpp>

namespace outlive::detail::cuda {

// memory_kernel.cuh, with what it includes.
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

}  // namespace outlive::detail::cuda
