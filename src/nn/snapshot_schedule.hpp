#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>
#include <optional>

#include <outlive/nn/trainer.hpp>

namespace outlive::nn {

// Decides how many steps a Trainer may take before its next snapshot. Time is turned into steps by
// the latest pace, because ranks must agree on a snapshot's step before they get there.
class SnapshotSchedule {
 public:
  using Seconds = std::chrono::duration<double>;

  // Until it knows the pace, it allows `trial` steps at a time.
  SnapshotSchedule(const TrainerOptions& options, std::int64_t trial)
      : longest_interval_(options.snapshot_interval),
        interval_(options.snapshot_interval),
        period_(options.snapshot_period),
        trial_(trial) {}

  // The steps that may run now. If this is 0, a snapshot is due.
  std::int64_t room() const {
    const std::int64_t by_count = interval_ - steps_;
    if (!pace_) return std::min(by_count, trial_);
    const double by_time = std::max((period_ - time_) / *pace_, steps_ == 0 ? 1.0 : 0.0);
    return by_time < static_cast<double>(by_count) ? static_cast<std::int64_t>(by_time) : by_count;
  }

  void ran(std::int64_t steps, Seconds time) {
    steps_ += steps;
    time_ += time;
    pace_ = std::max(time / static_cast<double>(steps), Seconds(1e-9));
  }

  // An interval that passed without a fault is doubled, up to that of the options.
  void saved() {
    if (steps_ >= interval_) interval_ += std::min(interval_, longest_interval_ - interval_);
    restored();
  }

  // The interval shrinks to half of what was undone, so that the next snapshot comes before a fault
  // that returns as soon as this one did. A power of two leaves no steps over from a burst.
  void lost(std::int64_t undone) {
    const auto half = static_cast<std::uint64_t>(std::max<std::int64_t>(undone / 2, 1));
    interval_ = static_cast<std::int64_t>(std::bit_floor(half));
  }

  void restored() {
    steps_ = 0;
    time_ = {};
  }

 private:
  std::int64_t longest_interval_;
  std::int64_t interval_;
  Seconds period_;
  std::int64_t trial_;
  std::optional<Seconds> pace_;  // The time for one step.
  std::int64_t steps_ = 0;       // The steps since the snapshot.
  Seconds time_{};               // The time that those steps took.
};

}  // namespace outlive::nn
