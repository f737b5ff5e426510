#pragma once

#include "compile/fuse/fused.hpp"

namespace outlive::detail::compiler {

// The nodes, each with what the passes so far have decided for it.
std::string print(const Fused& fused);

}  // namespace outlive::detail::compiler
