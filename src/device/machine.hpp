#pragma once

#include <functional>
#include <vector>

#include "core/opcode.hpp"

namespace outlive::detail {

// Every backend and opcode, with the state that `probe` finds for its library.
std::vector<ManifestEntry> manifest_of(const std::function<LibraryState(Backend, Library)>& probe);

}  // namespace outlive::detail
