#pragma once

#include <span>

#include <outlive/device.hpp>

#include "autodiff/extent.hpp"
#include "codegen/ir/calls.hpp"

namespace outlive::detail {

// What a call of a plan works on in one run. A result that nothing reads may be an empty View.
struct CallSite {
  const Device& device;
  const Sizes& sizes;
  std::span<const View> operands;
  std::span<const View> results;
  std::span<const Graph> bodies{};
  const jit::Kernel* kernel = nullptr;  // The user's, if it calls one.
};

void add_command(Job& job, const codegen::calls::Command& command, const CallSite& site);

}  // namespace outlive::detail
