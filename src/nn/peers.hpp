#pragma once

#include <functional>

#include <outlive/world.hpp>

#include "nn/outcome.hpp"

namespace outlive::nn {

// What a Trainer settles with those of the other ranks. All ranks make the same calls, and no
// Interruption ends one, since this rank would then be out of step with the others.
class Peers {
 public:
  struct Agreement {
    Outcome outcome;     // The worst of all ranks.
    std::int64_t rank;   // The first that has this outcome.
    std::int64_t steps;  // The fewest that any has reported.
  };

  // A Trainer that is alone has an empty World.
  Peers(World world, Device device) : world_(std::move(world)), device_(std::move(device)) {}

  bool alone() const { return !world_.valid(); }
  const Device& device() const { return device_; }

  std::int64_t least_of(std::int64_t own) const;
  bool all_have(std::int64_t own) const;

  // An outcome other than `fine` ends the World's epoch, so that no rank waits in a collective.
  Agreement agree(Outcome own, std::int64_t steps) const;

  // Starts the next epoch. Between two attempts it calls `await_devices`.
  void rebuild(int max_attempts, const std::function<void()>& await_devices) const;

 private:
  World world_;
  Device device_;
};

}  // namespace outlive::nn
