#pragma once

/// \file
/// A World connects the devices that run collectives together.

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <outlive/device.hpp>

namespace outlive {
namespace detail {
struct Seat;
}

/// These options apply to one rank.
struct WorldOptions {
  /// How long a worker may take to leave its collectives once their epoch has ended. Then it is
  /// killed.
  std::chrono::milliseconds abort_timeout = std::chrono::seconds(10);
};

/// A World is one rank of a group of devices that run collectives together, all of one backend.
///
/// Its life is a series of epochs. One ends, on all ranks, when any loses its worker, has a job
/// with a collective fail, or calls `abort`. Collectives then fail until all have called `rebuild`.
///
/// Copies share the rank, and any thread may call. The last copy lets its collectives finish, for
/// up to `abort_timeout`, and leaves the group for good.
class OUTLIVE_API World {
 public:
  /// This says where `torchrun`, `mpirun` or `srun` has put this process.
  struct Process {
    int rank = 0;
    int size = 1;
    int local_rank = 0;  ///< Among those on this host. To choose a GPU, use `local_device`.
  };

  /// Makes an empty handle. Every use but assignment and `valid` throws.
  World() = default;

  /// Returns a rank for each of several Devices of this process.
  static std::vector<World> of(const std::vector<Device>& devices,
                               const WorldOptions& options = {});

  /// Tells where the launcher has put this process, which with no launcher is alone. The first call
  /// meets the other processes. It throws `unavailable` if this was started as one of several and
  /// cannot meet them. Outlive starts and ends MPI once, if it needs that.
  static Process this_process();

  /// Returns a rank for this process. All processes call it, and it returns when they are
  /// connected.
  static World join(const Device& device, const WorldOptions& options = {});

  /// Tells whether it refers to anything.
  bool valid() const noexcept { return seat_ != nullptr; }

  /// Returns this rank's number, from 0.
  int rank() const;

  /// Returns the number of ranks.
  int size() const;

  /// Returns this rank's device.
  const Device& device() const;

  /// Returns the number of the epoch, which counts from 1 and is the same on all ranks.
  std::uint64_t epoch() const;

  /// Returns why the epoch has ended, as first heard, or nothing while it lasts.
  std::optional<Error> failure() const;

  /// Ends the epoch on all ranks, and gives them `reason`.
  void abort(const std::string& reason) const;

  /// Ends the epoch, waits for its collectives to end, and connects the present workers. All ranks
  /// call this and `gather` in the same order, and both fail for good once a rank has left.
  Future<void> rebuild() const;

  /// Collects a number from each rank. It passes between the processes and not their workers, so it
  /// works after an epoch's end too, and no fault makes it succeed on one rank and fail on another.
  Future<std::vector<std::int64_t>> gather(std::int64_t number) const;

 private:
  friend struct detail::Internals;

  std::shared_ptr<detail::Seat> seat_;
};

/// Returns the name of the device that this process should open for `World::join`. The processes of
/// a host take the GPUs that they see in turn, so it is also right where each sees only its own, as
/// under `srun --gpus-per-task=1`. With no GPU it is "auto". The first call meets the other
/// processes, as `World::this_process` does.
OUTLIVE_API std::string local_device();

}  // namespace outlive
