#pragma once

#include <chrono>

namespace outlive::detail {

using Clock = std::chrono::steady_clock;

inline constexpr Clock::time_point never = Clock::time_point::max();

// `from + delay`, where a delay such as `hours::max()` means never.
template <class Rep, class Period>
Clock::time_point after(std::chrono::duration<Rep, Period> delay,
                        Clock::time_point from = Clock::now()) {
  constexpr std::chrono::duration<double> century = std::chrono::years(100);
  if (std::chrono::duration<double>(delay) >= century) return never;
  if (delay <= delay.zero()) return from;
  return from + std::chrono::ceil<Clock::duration>(delay);
}

inline double in_milliseconds(std::chrono::duration<double, std::milli> duration) {
  return duration.count();
}

}  // namespace outlive::detail
