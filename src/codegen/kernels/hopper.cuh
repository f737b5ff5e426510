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

namespace outlive::generated {

// The factor that starts so many bytes further on, and whose panels lie so much further apart. For
// constants this takes one addition, where a new `Factor` takes several instructions.
template <class Factor>
INLINE Factor moved(Factor factor, int bytes, int between_panels = 0) {
  const u32 low = u32(factor.descriptor) + u32(bytes / 16 + between_panels / 16 * 0x10000);
  asm("mov.b64 %0, {%1, %2};"
      : "=l"(factor.descriptor)
      : "r"(low), "r"(u32(factor.descriptor >> 32)));
  return factor;
}

}  // namespace outlive::generated
