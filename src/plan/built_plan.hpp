#pragma once

#include "codegen/blueprint.hpp"
#include "device/reclaimable.hpp"
#include "plan/state.hpp"

namespace outlive::detail {

codegen::Target target_of(const Device& device, const PlanOptions& options);

// A Blueprint on a device. While it is idle, it holds no memory that the device cannot take back.
struct BuiltPlan {
  BuiltPlan(Network of, Entry which, Device on, codegen::Blueprint design);

  Graph record(const LoadedState& state, const std::vector<View>& inputs,
               const std::vector<View>& outputs) const;

  // The working memory. It belongs to the graphs and jobs that use it, and all that exist at one
  // time share it. When the last of them has gone, it returns to the device for other plans.
  View arena() const;

  // They are uploaded again if the device has reclaimed them.
  View constants() const;

  Network network;
  Entry entry;
  Device device;
  codegen::Blueprint blueprint;
  std::vector<jit::Kernel> kernels;

  // What `Plan::run` keeps from one call to the next, until the device reclaims it.
  struct Staging {
    Sizes sizes;  // A run with other extents makes a new one.
    std::vector<View> inputs;
    std::vector<View> outputs;
    View all_outputs;
    View arena;  // So that a run with a new State allocates nothing either.
    std::map<const LoadedState*, Graph> graphs;
  };
  std::mutex mutex;  // For the staging, and all that is in it.
  std::weak_ptr<Staging> staging;
  Reclaimable kept_staging{device};

 private:
  // Refers to bytes on the device without keeping them.
  class WeakBytes {
   public:
    // The bytes if they still exist, and otherwise those that `make` returns.
    View get_or(const std::function<View()>& make);

   private:
    std::mutex mutex_;
    std::weak_ptr<Allocation> allocation_;
  };

  mutable WeakBytes arena_;
  mutable WeakBytes constants_;
  Reclaimable kept_constants_{device};
};

}  // namespace outlive::detail
