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
  std::array<std::uint8_t, 3> cluster{1, 1, 1};
  bool cooperative = false;
  std::uint32_t argument_bytes = 0;
  std::span<const std::byte> arguments{};  // Each at its parameter's offset.
  std::span<const std::byte> maps{};       // A PackedMap for each tensor map among them.

  bool empty() const { return grid[0] == 0 || grid[1] == 0 || grid[2] == 0; }
  std::int64_t blocks() const { return std::int64_t{grid[0]} * grid[1] * grid[2]; }
  int threads() const { return static_cast<int>(block[0] * block[1] * block[2]); }
  int cluster_size() const { return cluster[0] * cluster[1] * cluster[2]; }
};

template <>
struct Definition<PackedLaunch> {
  static constexpr Opcode opcode = Opcode::launch;

  static void header(auto& visitor, auto& command) {
    visitor.value(command.kernel);
    visitor.value(command.grid);
    visitor.value(command.block);
    visitor.value(command.shared_bytes);
    visitor.value(command.cluster);
    visitor.value(command.cooperative);
    visitor.value(command.argument_bytes);
  }
  static void fields(Reader& reader, PackedLaunch& command) {
    header(reader, command);
    command.arguments = reader.take(command.argument_bytes);
    reader.rest(command.maps);
  }
};

}  // namespace outlive::detail
