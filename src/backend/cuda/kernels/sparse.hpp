#pragma once

// The one argument of the kernel in sparse.cuh. Built by the host compiler and by NVRTC.

#include "backend/kernels/sparse.hpp"

namespace outlive::detail::cuda {

struct SparseTask {
  static constexpr int strip = 4;  // Columns of a dense product for each thread.

  enum class Kind : unsigned char {
    gather,      // dense = a's entries, as a vector.
    scatter,     // The reverse.
    to_dense,    // dense = a, at a's places.
    from_dense,  // The reverse.
    spmm,        // dense = alpha a input + beta dense.
    spgemm,      // c = a b.
    scale,       // dense *= beta.
    inspect,     // *singular_row = 1 + the first row of a whose diagonal is zero, if there is one.
  };

  Kind kind = Kind::gather;
  math::Type type = math::Type::f64;
  long long lanes = 1;  // Threads for each row of a product. For spgemm, a power of two up to 32.
  Sparse a{};
  Sparse b{};
  Sparse c{};
  Strided dense{};
  Strided input{};
  const void* alpha = nullptr;
  const void* beta = nullptr;
  unsigned long long* singular_row = nullptr;  // Starts as 0.
};

}  // namespace outlive::detail::cuda
