#include "toolchain/architecture.hpp"

#include <algorithm>

#include "core/format.hpp"

namespace outlive::detail {

std::string architecture_flag(int card, std::span<const int> known) {
  int nearest = 0;
  for (const int each : known) {
    if (each <= card) nearest = std::max(nearest, each);
  }
  if (nearest == 0) {
    const int oldest = std::ranges::min(known);
    raise(ErrorKind::unsupported,
          "this GPU has compute capability {}.{}, and NVRTC needs at least {}.{}", card / 10,
          card % 10, oldest / 10, oldest % 10);
  }
  // Code for an "a" target runs on that card alone. They exist from Hopper on.
  return text("-arch=sm_{}{}", nearest, nearest == card && card >= 90 ? "a" : "");
}

}  // namespace outlive::detail
