#pragma once

#include "command/blas_operands.hpp"

namespace outlive::detail {

template <>
struct Definition<blas::Gemm> {
  static constexpr Opcode opcode = Opcode::gemm;

  static void fields(auto& visitor, auto& command) {
    coefficient_field(visitor, "alpha", command.alpha);
    coefficient_field(visitor, "beta", command.beta);
    visitor.value(command.allow_tf32);
    visitor.operand("a", command.a, Access::read);
    visitor.operand("b", command.b, Access::read);
    visitor.operand("c", command.c, scaled_by(command.beta));
  }
  static void check(const Recorder& recorder, const blas::Gemm& command);
};

template <>
struct Definition<blas::Gemv> {
  static constexpr Opcode opcode = Opcode::gemv;

  static void fields(auto& visitor, auto& command) {
    coefficient_field(visitor, "alpha", command.alpha);
    coefficient_field(visitor, "beta", command.beta);
    visitor.operand("a", command.a, Access::read);
    visitor.operand("x", command.x, Access::read);
    visitor.operand("y", command.y, scaled_by(command.beta));
  }
  static void check(const Recorder& recorder, const blas::Gemv& command);
};

template <>
struct Definition<blas::Ger> {
  static constexpr Opcode opcode = Opcode::ger;

  static void fields(auto& visitor, auto& command) {
    coefficient_field(visitor, "alpha", command.alpha);
    visitor.value(command.conjugate);
    visitor.operand("x", command.x, Access::read);
    visitor.operand("y", command.y, Access::read);
    visitor.operand("a", command.a, Access::update);
  }
  static void check(const Recorder& recorder, const blas::Ger& command);
};

template <>
struct Definition<blas::Geam> {
  static constexpr Opcode opcode = Opcode::geam;

  static void fields(auto& visitor, auto& command) {
    coefficient_field(visitor, "alpha", command.alpha);
    coefficient_field(visitor, "beta", command.beta);
    visitor.operand("a", command.a, Access::read);
    visitor.operand("b", command.b, Access::read);
    visitor.operand("c", command.c, Access::write);
  }
  static void check(const Recorder& recorder, const blas::Geam& command);
};

template <>
struct Definition<blas::Syrk> {
  static constexpr Opcode opcode = Opcode::syrk;

  static void fields(auto& visitor, auto& command) {
    coefficient_field(visitor, "alpha", command.alpha);
    coefficient_field(visitor, "beta", command.beta);
    visitor.value(command.triangle);
    visitor.operand("a", command.a, Access::read);
    visitor.operand("c", command.c, Access::update);
  }
  static void check(const Recorder& recorder, const blas::Syrk& command);
};

template <>
struct Definition<blas::Trsm> {
  static constexpr Opcode opcode = Opcode::trsm;

  static void fields(auto& visitor, auto& command) {
    coefficient_field(visitor, "alpha", command.alpha);
    visitor.value(command.triangle);
    visitor.value(command.side);
    visitor.value(command.unit_diagonal);
    visitor.operand("a", command.a, Access::read);
    visitor.operand("b", command.b, Access::update);
  }
  static void check(const Recorder& recorder, const blas::Trsm& command);
};

// Checked commands in column-major terms, each arranged so that its output is not transposed.

struct BlasProduct {
  explicit BlasProduct(const blas::Gemm& command);

  std::int64_t batch, m, n, k;
  BlasMatrix a, b, c;
};

// The extents of a matrix as it is stored.
struct StoredMatrix : BlasMatrix {
  explicit StoredMatrix(const View& view);

  std::int64_t rows, columns;
};

struct BlasOuterProduct {
  explicit BlasOuterProduct(const blas::Ger& command);

  BlasMatrix a;
  BlasVector x, y;
};

struct BlasSolve {
  explicit BlasSolve(const blas::Trsm& command);

  BlasMatrix a;
  StoredMatrix b;
  bool lower, left;
};

// Whether `triangle` of a view is the lower one of the matrix that is stored.
inline bool stored_lower(blas::Triangle triangle, const BlasMatrix& matrix) {
  return (triangle == blas::Triangle::lower) != matrix.transposed;
}

}  // namespace outlive::detail
