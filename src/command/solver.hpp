#pragma once

#include <outlive/solver.hpp>

#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

template <>
struct Definition<solver::Lu> {
  static constexpr Opcode opcode = Opcode::lu;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("a", command.a, Access::read);
    visitor.operand("factors", command.factors, Access::write);
    visitor.operand("pivots", command.pivots, Access::write);
  }
  static void check(const Recorder& recorder, const solver::Lu& command);
};

template <>
struct Definition<solver::LuSolve> {
  static constexpr Opcode opcode = Opcode::lu_solve;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("factors", command.factors, Access::read);
    visitor.operand("pivots", command.pivots, Access::read);
    visitor.operand("b", command.b, Access::read);
    visitor.operand("x", command.x, Access::write);
    visitor.value(command.operation);
  }
  static void check(const Recorder& recorder, const solver::LuSolve& command);
};

template <>
struct Definition<solver::Cholesky> {
  static constexpr Opcode opcode = Opcode::cholesky;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("a", command.a, Access::read);
    visitor.operand("factor", command.factor, Access::write);
    visitor.value(command.triangle);
  }
  static void check(const Recorder& recorder, const solver::Cholesky& command);
};

template <>
struct Definition<solver::CholeskySolve> {
  static constexpr Opcode opcode = Opcode::cholesky_solve;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("factor", command.factor, Access::read);
    visitor.operand("b", command.b, Access::read);
    visitor.operand("x", command.x, Access::write);
    visitor.value(command.triangle);
  }
  static void check(const Recorder& recorder, const solver::CholeskySolve& command);
};

template <>
struct Definition<solver::Qr> {
  static constexpr Opcode opcode = Opcode::qr;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("a", command.a, Access::read);
    optional_operand(visitor, "q", command.q, Access::write);
    visitor.operand("r", command.r, Access::write);
  }
  static void check(const Recorder& recorder, const solver::Qr& command);
};

template <>
struct Definition<solver::LeastSquares> {
  static constexpr Opcode opcode = Opcode::least_squares;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("a", command.a, Access::read);
    visitor.operand("b", command.b, Access::read);
    visitor.operand("x", command.x, Access::write);
  }
  static void check(const Recorder& recorder, const solver::LeastSquares& command);
};

template <>
struct Definition<solver::Svd> {
  static constexpr Opcode opcode = Opcode::svd;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("a", command.a, Access::read);
    optional_operand(visitor, "u", command.u, Access::write);
    visitor.operand("s", command.s, Access::write);
    optional_operand(visitor, "vh", command.vh, Access::write);
  }
  static void check(const Recorder& recorder, const solver::Svd& command);
};

template <>
struct Definition<solver::Eigh> {
  static constexpr Opcode opcode = Opcode::eigh;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("a", command.a, Access::read);
    visitor.operand("values", command.values, Access::write);
    optional_operand(visitor, "vectors", command.vectors, Access::write);
    visitor.value(command.triangle);
  }
  static void check(const Recorder& recorder, const solver::Eigh& command);
};

template <>
struct Definition<solver::GeneralizedEigh> {
  static constexpr Opcode opcode = Opcode::generalized_eigh;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("a", command.a, Access::read);
    visitor.operand("b", command.b, Access::read);
    visitor.operand("values", command.values, Access::write);
    optional_operand(visitor, "vectors", command.vectors, Access::write);
    visitor.value(command.triangle);
  }
  static void check(const Recorder& recorder, const solver::GeneralizedEigh& command);
};

}  // namespace outlive::detail
