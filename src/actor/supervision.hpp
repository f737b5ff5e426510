#pragma once

// The arithmetic of restarts. The time is passed in; one thread at a time.

#include <algorithm>
#include <deque>

#include "core/time.hpp"

namespace outlive::detail {

// Allows so many restarts within a sliding window.
class RestartBudget {
 public:
  RestartBudget(int restarts, std::chrono::milliseconds window)
      : restarts_(restarts), window_(window) {}

  // Takes one restart, or returns false if none is left.
  bool draw(Clock::time_point now) {
    while (!expiries_.empty() && expiries_.front() <= now) expiries_.pop_front();
    if (std::ssize(expiries_) >= restarts_) return false;
    expiries_.push_back(after(window_, now));
    return true;
  }

 private:
  int restarts_;
  std::chrono::milliseconds window_;
  std::deque<Clock::time_point> expiries_;
};

// A pause that doubles while failures follow each other, and is forgotten after a quiet spell.
class Backoff {
 public:
  Backoff(std::chrono::milliseconds first, std::chrono::milliseconds longest)
      : first_(first), longest_(longest) {}

  // Notes a failure, and returns when to try again. One within a pause does not put off its end, or
  // the workers that a storm loses would all be replaced at once, after the last.
  Clock::time_point fail(Clock::time_point now) {
    if (now < retry_) return retry_;
    const bool in_a_row = pause_.count() > 0 && now - retry_ < std::max(quiet_spell, 2 * pause_);
    pause_ = std::min(in_a_row ? 2 * pause_ : first_, longest_);
    retry_ = after(pause_, now);
    return retry_;
  }

  // Ends the pause now. The next failure is then one more in a row.
  void cut_short(Clock::time_point now) { retry_ = std::min(retry_, now); }

 private:
  // Longer than a cold worker takes to start, so that a storm counts as one streak.
  static constexpr std::chrono::milliseconds quiet_spell{750};

  std::chrono::milliseconds first_;
  std::chrono::milliseconds longest_;
  std::chrono::milliseconds pause_{0};
  Clock::time_point retry_;
};

}  // namespace outlive::detail
