#pragma once

/// \file
/// A key says which random numbers a command draws.

#include <cstdint>

namespace outlive::random {

/// A Key is a place in an endless sequence of draws. Element i of an output, in row-major order, is
/// draw `offset + i` of the sequence `seed`, so the next output goes on at `offset + size`.
struct Key {
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;
};

}  // namespace outlive::random
