#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <outlive/device.hpp>

namespace outlive {

struct PlacementHints {
  std::string key{};                       ///< For `DevicePool::by_key`.
  std::int64_t free_memory = 0;            ///< Bytes that the device must be able to allocate.
  ComputeCapability compute_capability{};  ///< The least. The CPU has 0.0.
};

/// Chooses a device for each piece of work. Copies share it, and any thread may pick.
class OUTLIVE_API DevicePool {
 public:
  struct Candidate {
    std::size_t index;  ///< Among the pool's devices.
    Device device;
    Load load;
  };

  /// Gives the place of one among the candidates, which are never none, and are in the pool's
  /// order. Several threads may call it at once.
  using Policy = std::function<std::size_t(std::span<const Candidate>, const PlacementHints&)>;

  static Policy round_robin();

  /// The fewest unfinished jobs, whoever submitted them. Equals take turns.
  static Policy least_loaded();

  /// One key, one device, in every process. When a device drops out or one is appended, only that
  /// device's keys move.
  static Policy by_key();

  explicit DevicePool(std::vector<Device> devices, Policy policy = least_loaded());

  const std::vector<Device>& devices() const { return devices_; }

  /// Of those that meet the hints and are ready; failing that, of those that are restarting, where
  /// work waits. If there is none it throws `unavailable`, with the reason for each device.
  Candidate pick(const PlacementHints& hints = {}) const;

 private:
  std::vector<Device> devices_;
  Policy policy_;
};

}  // namespace outlive
