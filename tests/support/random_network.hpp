#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include <outlive/autodiff.hpp>

namespace outlive::test {

// Its indices stay in range however often the entry is run, so no run may fail.
struct RandomNetwork {
  Network network;
  Entry entry;
  Parameters parameters;
  std::vector<Feed> feeds;
};

enum class Arithmetic : std::uint8_t {
  any,

  // Only what gives the same numbers in every numerics. It has no approximate function and no
  // division, and the terms of its sums and products are small integers.
  reproducible,
};

// The same on every machine. Consecutive seeds take turns in the dtype and in the kind of operation
// that they are sure to hold, and every third has NaNs, infinities, -0 and subnormals in its data.
// With `most_steps` it is the beginning of the same network, which helps to reduce a failure.
RandomNetwork random_network(std::uint64_t seed,
                             std::uint64_t most_steps = std::numeric_limits<std::uint64_t>::max(),
                             Arithmetic arithmetic = Arithmetic::any);

}  // namespace outlive::test
