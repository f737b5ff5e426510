#pragma once

#include <complex>
#include <optional>

#include <outlive/blas.hpp>

#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

template <>
struct Definition<blas::Gemm> {
  static constexpr Formula formula = Formula::gemm;

  static void fields(auto& visitor, auto& command) {
    visitor.value(command.alpha);
    visitor.value(command.beta);
    visitor.value(command.allow_tf32);
    visitor.operand("a", command.a, Access::read);
    visitor.operand("b", command.b, Access::read);
    visitor.operand("c", command.c,
                    command.beta.template as<bool>() ? Access::update : Access::write);
  }
  static void check(const Recorder& recorder, const blas::Gemm& command);
};

// A matrix, or a batch of them, as a column-major BLAS takes it.
struct BlasMatrix {
  char* data;
  bool transposed;
  std::int64_t leading;
  std::int64_t batch_stride;
};

// The last two axes of `view`, or nothing if BLAS cannot express their strides.
std::optional<BlasMatrix> as_blas_matrix(const View& view);

// A checked Gemm in column-major terms, arranged so that c is not transposed.
struct BlasProduct {
  explicit BlasProduct(const blas::Gemm& command);

  std::int64_t batch, m, n, k;
  BlasMatrix a, b, c;
};

}  // namespace outlive::detail
