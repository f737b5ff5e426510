#pragma once

#include "autodiff/schedule.hpp"
#include "codegen/ir/lowered.hpp"

namespace outlive::detail::codegen {

// Folds constants and views, finds repeated work, and elects the libraries.
Lowered lower(const Schedule& schedule, const Target& target);

}  // namespace outlive::detail::codegen
