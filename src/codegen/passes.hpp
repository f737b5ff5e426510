#pragma once

#include "codegen/fuse/fused.hpp"

namespace outlive::detail::codegen {

// From what `lower` gives to groups of nodes that are ready to be emitted. With
// `OUTLIVE_PRINT_IR=1` it writes the IR to standard error after each pass.
Fused run_passes(Lowered lowered);

}  // namespace outlive::detail::codegen
