#pragma once

#include "codegen/ir/ir.hpp"

namespace outlive::detail::codegen {

// Whether every element of an integer node is from 0 up to `extent`, as far as its arithmetic
// shows.
bool surely_inside(const Ir& ir, Id x, const Extent& extent);

}  // namespace outlive::detail::codegen
