#pragma once

#include <cstring>
#include <vector>

#include "codegen/strided/launcher.hpp"
#include "command/wire.hpp"

namespace outlive::detail {

// The arguments of a launch on a worker's views, laid out like the members of a struct.
inline std::vector<std::byte> packed_arguments(const codegen::StridedLaunch& launch) {
  std::vector<std::byte> bytes(launch.task.size() + launch.pointers.size() * sizeof(void*));
  std::byte* next = std::ranges::copy(launch.task, bytes.data()).out;
  for (const auto& pointer : launch.pointers) {
    const char* first = pointer.view.size() == 0 ? nullptr : address(pointer.view);
    std::memcpy(std::exchange(next, next + sizeof first), static_cast<const void*>(&first),
                sizeof first);
  }
  return bytes;
}

}  // namespace outlive::detail
