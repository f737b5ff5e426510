#pragma once

#include <functional>
#include <map>

#include <outlive/plan.hpp>

#include "codegen/ir/ir.hpp"

namespace outlive::detail::codegen {

// All that the compiler knows of a device. It needs none to be open.
struct Target {
  DeviceInfo device;
  PlanOptions options;

  // Why a library cannot serve; empty if it can.
  std::function<std::string(Library)> obstacle;

  bool on_gpu() const { return device.backend == Backend::cuda; }
  bool exact() const { return options.numerics == Numerics::exact; }
};

// An entry or a subgraph, as nodes.
struct Lowered {
  Ir ir;
  std::vector<Id> inputs;
  std::vector<Id> outputs;
  std::vector<std::pair<Id, Id>> updates;  // Each `given`, with its next contents.
  std::vector<Id> checks;                  // Calls that may fail the run.

  // For each symbol of its extents, the i64 that kernels read it from.
  std::map<std::string, Id> symbols;
};

}  // namespace outlive::detail::codegen
