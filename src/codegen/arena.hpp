#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace outlive::detail::codegen {

// Libraries choose their fastest kernels at this alignment.
constexpr std::int64_t aligned(std::int64_t bytes) { return (bytes + 255) / 256 * 256; }

struct Lifetime {
  std::int64_t bytes;
  std::size_t first;  // Steps.
  std::size_t last;
};

struct Arena {
  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
};

// Arrays that live at the same step share no byte.
Arena lay_out(std::span<const Lifetime> lifetimes);

}  // namespace outlive::detail::codegen
