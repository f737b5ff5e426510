#pragma once

// The BLAS routines that are one pass over their operands. Memory bounds them, and as plain loops
// they take 64-bit sizes and sum in long double. Each runs on the calling thread.

#include <outlive/blas.hpp>

namespace outlive::detail::cpu {

// Reads the view if there is one, so it is for the stream's thread.
Scalar value_of(const blas::Coefficient& coefficient);

void compute(const blas::Geam& command);
void compute(const blas::Axpy& command);
void compute(const blas::Scal& command);
void compute(const blas::Swap& command);
void compute(const blas::Rot& command);
void compute(const blas::Dot& command);
void compute(const blas::Nrm2& command);
void compute(const blas::Asum& command);
void compute(const blas::Iamax& command);
void compute(const blas::Iamin& command);

}  // namespace outlive::detail::cpu
