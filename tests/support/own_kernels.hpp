#pragma once

// For unit tests in a build with the CUDA toolkit. NVRTC needs no GPU.

#include <gtest/gtest.h>

#include "support/system.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/own_source.hpp"
#include "toolchain/signature.hpp"

namespace outlive::detail {

inline std::vector<Parameter> parameters_for(ComputeCapability capability,
                                             const jit::Source& source) {
  const test::ScopedVariable worker("OUTLIVE_WORKER", test::built("lib/outlive/outlive-worker"));
  const std::atomic<bool> abandon{false};
  const Recipe recipe({.backend = Backend::cuda, .compute_capability = capability}, source);
  return read_signature(recipe.build(DiskCache(""), abandon), source);
}

// The kernel compiles for the oldest and the newest cards, and takes what the host packs.
template <class Argument>
void expect_kernel_takes(const jit::Source& source) {
  for (const ComputeCapability capability : {ComputeCapability{7, 5}, {12, 0}}) {
    EXPECT_EQ(parameters_for(capability, source).at(0).type.size, sizeof(Argument)) << source.name;
  }
}

}  // namespace outlive::detail
