#pragma once

// What an error of its device means to a Trainer.

#include <cstdint>
#include <optional>

#include <outlive/device.hpp>

namespace outlive::nn {

// The device's errors travel as values, so that none is taken for what an observer throws.
using Failure = std::optional<Error>;

template <class Action>
Failure failure_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

// Ranks act on the greatest of their outcomes. After all but `fine` and `stopped` they go back to
// their snapshot.
enum class Outcome : std::uint8_t {
  fine,
  aborted,    // A collective was aborted. If no rank knows a reason, this counts as an attempt.
  bystander,  // The worker was lost through no fault of this job, which is not held against it.
  suspect,    // This job may be what lost the worker, which counts as an attempt.
  stopped,    // Trying again would not help.
};

// `generation` is the one in which the job's inputs were last loaded or restored. With `isolates`
// the caller makes its next attempt exclusive, where a fault of its own is sure to be blamed on it.
Outcome outcome_of(const Error& error, const Health& health, std::uint64_t generation,
                   bool isolates);

bool is_cooling_down(const Health& health);

// An Interruption may end this wait.
void await_cool_down(const Device& device);

}  // namespace outlive::nn
