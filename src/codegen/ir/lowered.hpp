#pragma once

#include <functional>
#include <map>

#include <outlive/plan.hpp>

#include "codegen/ir/ir.hpp"
#include "core/numerics.hpp"

namespace outlive::detail::codegen {

// All that the compiler knows of a device. It needs none to be open.
struct Target {
  DeviceInfo device;
  PlanOptions options;

  // Why a library cannot serve; empty if it can.
  std::function<std::string(Library)> obstacle;

  // Whether the card gives the known answers of `exact_tensor_core`.
  std::function<bool()> tensor_cores_follow_the_rule = [] { return false; };

  bool on_gpu() const { return device.backend == Backend::cuda; }
  bool exact() const { return is_exact(options.numerics); }
  bool sums_as_tensor_cores(DType dtype) const {
    return detail::sums_as_tensor_cores(options.numerics, dtype);
  }

  bool may_start_early() const { return on_gpu() && device.compute_capability.major >= 9; }

  // Whether products of this dtype may use `mma.sync`, and whether `wgmma` and TMA too.
  bool has_tensor_cores(DType dtype) const {
    return on_gpu() && element_size(dtype) == 2 && device.compute_capability.major >= 8 &&
           (!exact() || (sums_as_tensor_cores(dtype) && tensor_cores_follow_the_rule()));
  }
  bool has_wgmma(DType dtype) const {
    return device.compute_capability.major == 9 && has_tensor_cores(dtype);
  }
};

using HostSymbols = std::map<std::string, Extent>;

// An entry or a subgraph, as nodes.
struct Lowered {
  Ir ir;
  std::vector<Id> inputs;
  std::vector<Id> outputs;
  std::vector<std::pair<Id, Id>> updates;  // Each `given`, with its next contents.
  std::vector<Id> checks;                  // Calls that may fail the run.

  // The symbols of its extents. Kernels take those that the host knows as arguments, and read each
  // of the others from an i64.
  HostSymbols host_symbols;
  std::map<std::string, Id> device_symbols;
};

}  // namespace outlive::detail::codegen
