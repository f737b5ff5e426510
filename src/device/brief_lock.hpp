#pragma once

#include <mutex>

#include "os/waiting.hpp"

namespace outlive::detail {

// Locks a mutex that each job takes, and that others hold only briefly. To sleep on it would cost
// both threads a system call, which takes longer than a small job does.
inline std::unique_lock<std::mutex> lock_briefly(std::mutex& mutex) {
  constexpr int most_tries = 256;
  for (int tries = 0; tries < most_tries; ++tries) {
    if (mutex.try_lock()) return {mutex, std::adopt_lock};
    spin_once(Clock::duration::zero());
  }
  return std::unique_lock(mutex);
}

}  // namespace outlive::detail
