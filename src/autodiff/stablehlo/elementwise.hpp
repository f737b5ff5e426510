#pragma once

#include "autodiff/primitive.hpp"
#include "autodiff/stablehlo/mlir.hpp"

namespace outlive::detail::mlir {

Name elementwise(Block& block, Primitive function, std::span<const Name> operands);
Name bitcast(Block& block, const Name& x, DType dtype);

// `direction` is one of StableHLO's, such as "LT".
Name compare(Block& block, const char* direction, const Name& a, const Name& b);

}  // namespace outlive::detail::mlir
