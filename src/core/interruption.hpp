#pragma once

#include <functional>

#include <outlive/detail/api.hpp>

#include "core/time.hpp"

namespace outlive::detail {

// Lets Python answer Ctrl-C inside a call that blocks. While one lives, its thread's waits for a
// worker, for memory, for room in the queue and between the parts of a transfer call `check`
// about once in each `period`, and end with what it throws.
class OUTLIVE_API Interruption {
 public:
  static constexpr std::chrono::milliseconds period{50};

  explicit Interruption(std::function<void()> check);
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  // For each turn of such a wait. No lock may be held, since `check` may call the library.
  static void poll();

 private:
  std::function<void()> check_;
  Interruption* outer_;
  Clock::time_point due_{};
};

}  // namespace outlive::detail
