#pragma once

// A matrix times a vector is bound by memory. OpenBLAS's gemm would first copy the matrix into its
// own layout, and has no 16-bit floats, so these loops read it once, as it lies, on all cores.

#include <outlive/blas.hpp>

namespace outlive::detail::cpu {

// Computes the product if it is real and its result is one row or one column, and says whether it
// did. The bits do not depend on the number of threads.
bool multiply_by_vector(const blas::Gemm& command);

}  // namespace outlive::detail::cpu
