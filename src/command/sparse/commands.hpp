#pragma once

// The sparse commands as they travel. A Pattern is a handle of the caller's, so a worker gets its
// layout and a view of its indices.

#include "command/blas_operands.hpp"
#include "command/finding.hpp"
#include "core/sparse_layout.hpp"

namespace outlive::detail {

struct SparseOperand {
  SparseLayout layout{};
  View indices{};
  View values{};
};

// A vector as a matrix of one column; a matrix as it is.
View as_matrix(const View& view);

void sparse_field(auto& visitor, const char* pattern, const char* values, auto& operand,
                  Access access) {
  visitor.value(operand.layout);
  visitor.operand(pattern, operand.indices, Access::read);
  visitor.operand(values, operand.values, access);
}

struct Spmm {
  SparseOperand a{};
  View b{};
  View c{};
  blas::Coefficient alpha = 1.0;
  blas::Coefficient beta = 0.0;
};

// b and c are vectors.
struct Spmv : Spmm {};

struct Spgemm {
  SparseOperand a{};
  SparseOperand b{};
  SparseOperand c{};
};

struct Sddmm {
  View a{};
  View b{};
  SparseOperand c{};
  blas::Coefficient alpha = 1.0;
  blas::Coefficient beta = 0.0;
};

struct TriangularSolve {
  SparseOperand a{};
  View b{};
  View x{};
  blas::Triangle triangle = blas::Triangle::lower;
  bool unit_diagonal = false;
};

struct ToDense {
  SparseOperand from{};
  View to{};
};

struct FromDense {
  View from{};
  SparseOperand to{};
};

inline constexpr Diagnosis singular_triangle{
    ErrorKind::numerical, "triangular_solve: a is singular: its diagonal is zero in row {index}"};

template <>
struct Definition<Spmv> {
  static constexpr Opcode opcode = Opcode::spmv;

  static void fields(auto& visitor, auto& command) {
    sparse_field(visitor, "a.pattern", "a.values", command.a, Access::read);
    coefficient_field(visitor, "alpha", command.alpha);
    coefficient_field(visitor, "beta", command.beta);
    visitor.operand("x", command.b, Access::read);
    visitor.operand("y", command.c, scaled_by(command.beta));
  }
  static void check(const Recorder& recorder, const Spmv& command);
};

template <>
struct Definition<Spmm> {
  static constexpr Opcode opcode = Opcode::spmm;

  static void fields(auto& visitor, auto& command) {
    sparse_field(visitor, "a.pattern", "a.values", command.a, Access::read);
    coefficient_field(visitor, "alpha", command.alpha);
    coefficient_field(visitor, "beta", command.beta);
    visitor.operand("b", command.b, Access::read);
    visitor.operand("c", command.c, scaled_by(command.beta));
  }
  static void check(const Recorder& recorder, const Spmm& command);
};

template <>
struct Definition<Spgemm> {
  static constexpr Opcode opcode = Opcode::spgemm;

  static void fields(auto& visitor, auto& command) {
    sparse_field(visitor, "a.pattern", "a.values", command.a, Access::read);
    sparse_field(visitor, "b.pattern", "b.values", command.b, Access::read);
    sparse_field(visitor, "c.pattern", "c.values", command.c, Access::write);
  }
  static void check(const Recorder& recorder, const Spgemm& command);
};

template <>
struct Definition<Sddmm> {
  static constexpr Opcode opcode = Opcode::sddmm;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("a", command.a, Access::read);
    visitor.operand("b", command.b, Access::read);
    coefficient_field(visitor, "alpha", command.alpha);
    coefficient_field(visitor, "beta", command.beta);
    sparse_field(visitor, "c.pattern", "c.values", command.c, scaled_by(command.beta));
  }
  static void check(const Recorder& recorder, const Sddmm& command);
};

template <>
struct Definition<TriangularSolve> {
  static constexpr Opcode opcode = Opcode::triangular_solve;

  static void fields(auto& visitor, auto& command) {
    sparse_field(visitor, "a.pattern", "a.values", command.a, Access::read);
    visitor.operand("b", command.b, Access::read);
    visitor.operand("x", command.x, Access::write);
    visitor.value(command.triangle);
    visitor.value(command.unit_diagonal);
  }
  static void check(const Recorder& recorder, const TriangularSolve& command);
};

template <>
struct Definition<ToDense> {
  static constexpr Opcode opcode = Opcode::to_dense;

  static void fields(auto& visitor, auto& command) {
    sparse_field(visitor, "from.pattern", "from.values", command.from, Access::read);
    visitor.operand("to", command.to, Access::write);
  }
  static void check(const Recorder& recorder, const ToDense& command);
};

template <>
struct Definition<FromDense> {
  static constexpr Opcode opcode = Opcode::from_dense;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("from", command.from, Access::read);
    sparse_field(visitor, "to.pattern", "to.values", command.to, Access::write);
  }
  static void check(const Recorder& recorder, const FromDense& command);
};

}  // namespace outlive::detail
