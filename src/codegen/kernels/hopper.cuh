#pragma once

// The Hopper headers for generated kernels, without CUDA's own, which are slow to compile.

#include <outlive/hopper/copy.cuh>
#include <outlive/hopper/pipeline.cuh>
#include <outlive/hopper/wgmma.cuh>

#include "codegen/kernels/gpu.cuh"

template <>
struct outlive::hopper::detail::Format<outlive::generated::f16> {
  using Is = Half;
};
template <>
struct outlive::hopper::detail::Format<outlive::generated::bf16> {
  using Is = Bfloat;
};
