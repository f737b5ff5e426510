#pragma once

/// \file
/// A DevicePool spreads work over several devices.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <outlive/device.hpp>

namespace outlive {

/// Says what a piece of work needs of its device.
struct PlacementHints {
  std::string key{};                       ///< For `DevicePool::by_key`.
  std::int64_t free_memory = 0;            ///< Bytes that the device must be able to allocate.
  ComputeCapability compute_capability{};  ///< The least. The CPU has 0.0.
};

/// Chooses a device for each piece of work. Copies share it, and any thread may pick.
class OUTLIVE_API DevicePool {
 public:
  /// This is a device that meets the hints, with its present load.
  struct Candidate {
    std::size_t index;  ///< Among the pool's devices.
    Device device;
    Load load;
  };

  /// Gives the place of one among the candidates, which are never none, and are in the pool's
  /// order. Several threads may call it at once.
  using Policy = std::function<std::size_t(std::span<const Candidate>, const PlacementHints&)>;

  /// Returns a policy that takes each candidate in turn.
  static Policy round_robin();

  /// Returns a policy that takes the device with the fewest unfinished jobs, whoever submitted
  /// them. Equals take turns.
  static Policy least_loaded();

  /// Returns a policy that gives a key the same device in every process, by rendezvous hashing.
  /// When a device drops out or one is appended, only that device's keys move.
  static Policy by_key();

  /// Makes a pool of open devices.
  explicit DevicePool(std::vector<Device> devices, Policy policy = least_loaded());

  /// Returns its devices, in the order in which they were given.
  const std::vector<Device>& devices() const { return devices_; }

  /// Chooses among the devices that meet the hints and are ready. Failing that, it chooses among
  /// those that are restarting, where work waits, or else among those that are stalled. If there is
  /// none it throws `unavailable`, with the reason for each device. It reserves nothing.
  Candidate pick(const PlacementHints& hints = {}) const;

 private:
  std::vector<Device> devices_;
  Policy policy_;
};

}  // namespace outlive
