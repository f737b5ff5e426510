#pragma once

// A worker's operands as the sparse kernels take them.

#include "backend/kernels/sparse.hpp"
#include "command/sparse/commands.hpp"

namespace outlive::detail {

// Of a vector or a matrix.
inline Strided strided(const View& view) {
  const View matrix = as_matrix(view);
  return {address(matrix), matrix.shape()[0], matrix.shape()[1], matrix.strides()[0],
          matrix.strides()[1]};
}

inline Sparse in_memory(const SparseOperand& matrix) {
  return {matrix.layout.places(address(matrix.indices)), strided(matrix.values)};
}

}  // namespace outlive::detail
