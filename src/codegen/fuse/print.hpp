#pragma once

#include "codegen/fuse/fused.hpp"

namespace outlive::detail::codegen {

// The nodes, each with what the passes so far have decided for it.
std::string print(const Fused& fused);

}  // namespace outlive::detail::codegen
