#pragma once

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

struct WorldOptions {
  /// How long a worker may take to leave its collectives once their epoch has ended. Then it is
  /// killed.
  std::chrono::milliseconds abort_timeout = std::chrono::seconds(10);
};

/// One rank of a group of devices that run collectives together, all of one backend.
///
/// Its life is a series of epochs. One ends, on all ranks, when any loses its worker, has a job
/// with a collective fail, or calls `abort`. Collectives then fail until all have called `rebuild`.
///
/// Copies share the rank, and any thread may call. The last copy lets its collectives finish, for
/// up to `abort_timeout`, and leaves the group for good.
class OUTLIVE_API World {
 public:
  /// Where `torchrun`, `mpirun` or `srun` has put this process.
  struct Process {
    int rank = 0;
    int size = 1;
    int local_rank = 0;  ///< Among those on this host. To choose a GPU, use `local_device`.
  };

  /// Refers to nothing; every use but assignment and `valid` throws.
  World() = default;

  /// A rank for each of several Devices of this process.
  static std::vector<World> of(const std::vector<Device>& devices,
                               const WorldOptions& options = {});

  /// The first call meets the other processes. With no launcher this one is alone. Throws
  /// `unavailable` if it was started as one of several and cannot meet them.
  static Process this_process();

  /// A rank for this process. All processes call it, and it returns when they are connected.
  static World join(const Device& device, const WorldOptions& options = {});

  bool valid() const noexcept { return seat_ != nullptr; }
  int rank() const;
  int size() const;
  const Device& device() const;

  /// From 1, and the same on all ranks.
  std::uint64_t epoch() const;

  /// Why the epoch has ended, as first heard; nothing while it lasts.
  std::optional<Error> failure() const;

  void abort(const std::string& reason) const;

  // All ranks call these two, in the same order. They fail for good once a rank has left.

  /// Ends the epoch, waits for its collectives to end, and connects the present workers.
  Future<void> rebuild() const;

  /// Each rank's number. It passes between the processes and not their workers, so it works after
  /// an epoch's end too, and no fault makes it succeed on one rank and fail on another.
  Future<std::vector<std::int64_t>> gather(std::int64_t number) const;

 private:
  friend struct detail::Internals;

  std::shared_ptr<detail::Seat> seat_;
};

/// The name of the device that this process should open for `World::join`. The processes of a host
/// take the GPUs that they see in turn, so one that sees a single GPU gets that. With no GPU it is
/// "auto". The first call meets the other processes, as `World::this_process` does.
OUTLIVE_API std::string local_device();

}  // namespace outlive
