#pragma once

/// \file
/// These types describe the machine's devices, and the state of an open one.

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <outlive/error.hpp>
#include <outlive/manifest.hpp>

namespace outlive {

/// This is NVIDIA's version number of a GPU's architecture.
struct ComputeCapability {
  int major = 0;
  int minor = 0;
};

/// Describes a GPU or the CPU. The CPU's memory is what this process may use.
struct DeviceInfo {
  std::string name{};   ///< What `Device::open` takes: "cpu" or "cuda:0".
  std::string model{};  ///< As in "NVIDIA H200".
  Backend backend{};
  int ordinal = 0;
  std::int64_t total_memory = 0;
  ComputeCapability compute_capability{};  ///< 0.0 on the CPU.
  int multiprocessors = 0;                 ///< 0 on the CPU.
};

/// Lists the GPUs of this machine, and then its CPU.
OUTLIVE_API std::vector<DeviceInfo> devices();

/// Says how one device reaches the memory of another.
struct PeerLink {
  bool access = false;   ///< Directly, so that large transfers need not pass through the host.
  bool atomics = false;  ///< With native atomic operations.
  int cost = 0;          ///< The driver's ranking of the link; lower is faster.
};

/// Returns the link between two of `devices()`. Each reaches itself, so several Devices on one GPU,
/// or on the CPU, are linked. No GPU has a link with the CPU.
OUTLIVE_API PeerLink peer_link(const DeviceInfo& from, const DeviceInfo& to);

/// Says whether a device serves.
enum class DeviceState : std::uint8_t {
  ready,
  restarting,  ///< A worker was lost, and work waits for the next.
  failed,      ///< Work is refused: until `Health::retry_time`, or for good if that is empty.
  closed,
  stalled,  ///< A worker serves, but one job has kept the device waiting for `stall_after`.
};

/// Returns the name of the enumerator.
OUTLIVE_API std::string_view to_string(DeviceState state);

/// Describes the state of a device at one moment.
struct Health {
  DeviceState state = DeviceState::restarting;

  /// How many workers have been lost.
  std::uint64_t generation = 0;

  /// Why the last one was lost or why the device failed, and when the supervisor learnt of it.
  std::optional<Error> last_error{};
  std::chrono::steady_clock::time_point last_error_time{};

  /// The process that serves, or 0 while none does.
  int worker_pid = 0;

  /// Spares that could take over now, with all memory, kernels and libraries loaded.
  int warm_spares = 0;

  /// While the device cools down, when it will accept work again.
  std::optional<std::chrono::steady_clock::time_point> retry_time{};

  /// The time since the oldest unfinished job was submitted, and its label, or else its first
  /// commands. These are 0 and empty if there is no such job.
  std::chrono::nanoseconds oldest_job_age{};
  std::string oldest_job_label{};
};

/// Describes one pool of memory.
struct MemoryUse {
  std::int64_t in_use = 0;    ///< Bytes held by buffers and by jobs.
  std::int64_t reserved = 0;  ///< Those, and bytes cached for reuse.
  std::int64_t peak_in_use = 0;
  std::int64_t limit = 0;
  std::uint64_t allocations = 0;  ///< Requests served.
  std::uint64_t slabs_made = 0;   ///< Of those, the ones that the cache could not serve.
};

/// Describes the unfinished jobs and the memory of a device at one moment.
struct Load {
  std::int64_t queue_depth = 0;  ///< Unfinished jobs.
  std::int64_t in_flight = 0;    ///< Of those, the ones that the worker holds.
  std::int64_t free_memory = 0;  ///< On the whole device, when the worker last looked.
  std::int64_t total_memory = 0;
  ComputeCapability compute_capability{};
  MemoryUse memory{};
  MemoryUse pinned{};
  std::uint64_t bytes_uploaded = 0;  ///< By jobs that succeeded.
  std::uint64_t bytes_downloaded = 0;
  MemoryUse managed{};
  std::uint64_t graphs_captured = 0;  ///< CUDA graphs that the serving worker has built.
  std::uint64_t graphs_launched = 0;
};

/// Keeps a watcher subscribed until it is destroyed, which waits for a call in progress. Copies
/// share it, and the last one ends it, on any thread.
class [[nodiscard]] Subscription {
 public:
  /// Makes one that has no watcher.
  Subscription() = default;

 private:
  friend class Device;

  explicit Subscription(std::shared_ptr<void> token) : token_(std::move(token)) {}

  std::shared_ptr<void> token_;
};

}  // namespace outlive
