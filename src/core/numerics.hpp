#pragma once

#include <outlive/manifest.hpp>

namespace outlive::detail {

// Whether the interpreter defines its bits.
constexpr bool is_exact(Numerics numerics) {
  return numerics == Numerics::exact || numerics == Numerics::exact_tensor_core;
}

// Whether the products of this dtype follow the rule of math/tensor_core.hpp.
constexpr bool sums_as_tensor_cores(Numerics numerics, DType dtype) {
  return numerics == Numerics::exact_tensor_core && (dtype == DType::f16 || dtype == DType::bf16);
}

}  // namespace outlive::detail
