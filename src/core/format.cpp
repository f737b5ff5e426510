#include "core/format.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace outlive::detail {

std::string format_packed(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string byte_count(std::int64_t bytes) {
  constexpr std::array units{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  int unit = 0;
  for (std::int64_t rest = bytes; rest >= 1024; rest /= 1024) ++unit;
  return text("{:.4g} {}", std::ldexp(static_cast<double>(bytes), -10 * unit), units[unit]);
}

}  // namespace outlive::detail
