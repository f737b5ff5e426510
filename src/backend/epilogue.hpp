#pragma once

#include "backend/runner.hpp"
#include "command/blaslt.hpp"

namespace outlive::detail {

// Turns `product` into all of the command's outputs, and spoils it. It is a b, row-major and in the
// accumulator's dtype.
void run_epilogue(Runner& runner, const FusedProduct& command, const View& product);

}  // namespace outlive::detail
