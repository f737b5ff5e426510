#pragma once

#include <thread>

#include "support/backends.hpp"
#include "support/system.hpp"

namespace outlive::test {

// Each test is one program for all ranks: those of `mpirun`, or else threads of this process.
class OnEachRank : public OnEachBackend {
 protected:
  static void on_each_rank(const std::function<void(World)>& body,
                           const WorldOptions& options = {}) {
    const auto opened = [] {
      return open({.spares = 1, .supervision = {.max_restarts = 1000, .heartbeat_timeout = 1h}});
    };
    if (World::this_process().size > 1) return body(World::join(opened(), options));
    std::vector<Device> devices;
    while (devices.size() < (on_gpu() ? 2 : 3)) devices.push_back(opened());
    std::vector<std::jthread> threads;
    for (World& world : World::of(devices, options))
      threads.emplace_back(
          [&body, own = std::move(world)]() mutable { EXPECT_NO_THROW(body(std::move(own))); });
  }

  static bool is_last(const World& world) { return world.rank() == world.size() - 1; }
  static void meet(const World& world) { world.gather(0).get(); }

 private:
  ScopedVariable sharing_{"OUTLIVE_RANKS_SHARE_GPU", "1"};
};

}  // namespace outlive::test
