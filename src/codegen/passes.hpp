#pragma once

#include "autodiff/schedule.hpp"
#include "codegen/fuse/fused.hpp"

namespace outlive::detail::codegen {

// From a tape to groups of nodes that are ready to be emitted. With `OUTLIVE_PRINT_IR=1` it writes
// the IR to standard error after each pass.
Fused run_passes(const Schedule& schedule, const Target& target);

}  // namespace outlive::detail::codegen
