#pragma once

#include "autodiff/stablehlo/mlir.hpp"

namespace outlive::detail::mlir {

// The draws of `ops::Uniform`, in integer arithmetic. What `rng_bit_generator` gives is up to each
// implementation.
Name uniform(Block& block, const Name& key, const Type& type);

}  // namespace outlive::detail::mlir
