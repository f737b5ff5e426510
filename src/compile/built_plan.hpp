#pragma once

#include "compile/blueprint.hpp"
#include "compile/state.hpp"

namespace outlive::detail {

compiler::Target target_of(const DeviceInfo& device, const PlanOptions& options);

// A Blueprint on a device.
struct BuiltPlan {
  BuiltPlan(Network of, Entry which, Device on, compiler::Blueprint design);

  Graph record(const LoadedState& state, const std::vector<View>& inputs,
               const std::vector<View>& outputs) const;

  Network network;
  Entry entry;
  Device device;
  compiler::Blueprint blueprint;
  std::vector<jit::Kernel> kernels;
  View arena;
  View constants;

  // For `Plan::run`, from its first call on.
  struct Staging {
    std::vector<View> inputs;
    std::vector<View> outputs;
    View all_outputs;
  };
  std::mutex mutex;
  std::optional<Staging> staging;
  std::map<const LoadedState*, Graph> graphs;
};

}  // namespace outlive::detail
