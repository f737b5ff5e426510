#pragma once

#include "autodiff/recording.hpp"
#include "autodiff/stablehlo/mlir.hpp"

namespace outlive::detail::mlir {

// Of an op with one result.
Name translate(Block& block, const Op& op, std::span<const Name> operands, const Type& type);

}  // namespace outlive::detail::mlir
