#pragma once

#include "codegen/emit/product/problem.hpp"

namespace outlive::detail::codegen {

// A product that uses each weight only a few times waits for memory. This has some of its weights
// brought into the L2 cache while the kernels before it still run.
void prefetch_weights(Body& body, const Problem& problem);

}  // namespace outlive::detail::codegen
