#pragma once

// For unit tests in a build with the CUDA toolkit. NVRTC needs no GPU.

#include <gtest/gtest.h>

#include "codegen/own_source.hpp"
#include "support/system.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/signature.hpp"

namespace outlive::detail {

// The bytes of a Binary.
inline std::string built_for(ComputeCapability capability, const jit::Source& source) {
  const test::ScopedVariable worker("OUTLIVE_WORKER", test::built("lib/outlive/outlive-worker"));
  const std::atomic<bool> abandon{false};
  const Recipe recipe({.backend = Backend::cuda, .compute_capability = capability}, source);
  return recipe.build(DiskCache(""), abandon);
}

inline std::vector<Parameter> parameters_for(ComputeCapability capability,
                                             const jit::Source& source) {
  return read_signature(built_for(capability, source), source);
}

// The assembler may fuse a floating-point product and sum unless they name their rounding, as in
// `mul.rn.f32`. This returns the first instruction that does not, or else nothing.
inline std::string contractible_instruction(std::string_view ptx) {
  for (const char* operation : {"add", "sub", "mul"}) {
    for (const char* type : {".f16", ".bf16", ".f32", ".f64", ".ftz", ".sat"}) {
      const std::string name = std::string(operation) + type;
      for (auto at = ptx.find(name); at != std::string_view::npos; at = ptx.find(name, at + 1)) {
        const bool is_atomic = ptx[at - 1] == '.';  // As in `atom.global.add.f32`.
        if (!is_atomic) return std::string(ptx.substr(at, ptx.find(';', at) - at));
      }
    }
  }
  return "";
}

// Compiles one of our own kernels, none of which may leave anything to be fused.
inline std::vector<Parameter> own_parameters_for(ComputeCapability capability,
                                                 const jit::Source& source) {
  const std::string binary = built_for(capability, source);
  EXPECT_EQ(contractible_instruction(Binary(binary).ptx), "") << source.name;
  return read_signature(binary, source);
}

// The kernel compiles for the oldest and the newest cards, and takes what the host packs.
template <class Argument>
void expect_kernel_takes(const jit::Source& source) {
  for (const ComputeCapability capability : {ComputeCapability{7, 5}, {12, 0}}) {
    EXPECT_EQ(own_parameters_for(capability, source).at(0).type.size, sizeof(Argument))
        << source.name;
  }
}

}  // namespace outlive::detail
