#pragma once

// The orders of summation in the exact numerics. Each depends on the shape alone.

#include <algorithm>
#include <span>

#include "autodiff/elements.hpp"
#include "autodiff/primitive.hpp"
#include "core/numerics.hpp"

namespace outlive::detail {

// Combines neighbours in pairs, then those results in pairs, and so on; an odd one out waits for
// the next round. Any aligned run of 2^k terms is a subtree, so a GPU may give such runs to
// threads, warps or blocks as it likes. Spoils `terms`.
template <class T, class Combine>
T pairwise(std::span<T> terms, const Combine& combine) {
  if (terms.empty()) return 0;
  for (std::size_t step = 1; step < terms.size(); step *= 2) {
    for (std::size_t i = 0; i + step < terms.size(); i += 2 * step)
      terms[i] = combine(terms[i], terms[i + step]);
  }
  return terms.front();
}

// `combine` is `add`, `multiply`, `maximum` or `minimum`.
template <class T>
T combined(Primitive combine, T a, T b) {
  return combine == Primitive::add        ? math::op::add(a, b)
         : combine == Primitive::multiply ? math::op::multiply(a, b)
         : combine == Primitive::maximum  ? math::op::maximum(a, b)
                                          : math::op::minimum(a, b);
}

// The element that changes nothing when it is combined with another.
Tensor identity_of(Primitive combine, DType dtype);

// Each element of the result from the next `rows.size() / count` elements.
Tensor reduce_rows(const Type& result, const Tensor& rows, Primitive combine);

// In a sum of products, each block of so many terms is one chain of fused multiply-adds from +0,
// and the blocks are then added in order, to +0. A chain is what a tiled kernel computes in its
// registers, and the blocks let it split a long sum between multiprocessors.
inline constexpr std::int64_t chain_length = 256;

// What decides how the products of a sum are added. `dtype` is that of the factors.
struct Summing {
  Numerics numerics;
  DType dtype;
};

// Row-major a [m, k] times b [k, n], into c, which holds zeros.
void multiply_matrices(Summing summing, const float* a, const float* b, float* c, std::int64_t m,
                       std::int64_t k, std::int64_t n);
void multiply_matrices(Summing summing, const double* a, const double* b, double* c, std::int64_t m,
                       std::int64_t k, std::int64_t n);

}  // namespace outlive::detail
