#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "command/wire.hpp"

namespace outlive::detail {

// A launch as a worker sees it.
struct PackedLaunch {
  std::uint64_t kernel = 0;
  std::array<std::uint32_t, 3> grid{};
  std::array<std::uint32_t, 3> block{};
  std::uint32_t shared_bytes = 0;
  std::span<const std::byte> arguments;  // Laid out like the members of a struct.

  bool empty() const { return grid[0] == 0 || grid[1] == 0 || grid[2] == 0; }
};

template <>
struct Definition<PackedLaunch> {
  static constexpr Formula formula = Formula::launch;

  static void header(auto& visitor, auto& command) {
    visitor.value(command.kernel);
    visitor.value(command.grid);
    visitor.value(command.block);
    visitor.value(command.shared_bytes);
  }
  static void fields(Reader& reader, PackedLaunch& command) {
    header(reader, command);
    reader.rest(command.arguments);
  }
};

}  // namespace outlive::detail
