#pragma once

#include "command/blas_operands.hpp"

namespace outlive::detail {

template <>
struct Definition<blas::Axpy> {
  static constexpr Opcode opcode = Opcode::axpy;

  static void fields(auto& visitor, auto& command) {
    coefficient_field(visitor, "alpha", command.alpha);
    visitor.operand("x", command.x, Access::read);
    visitor.operand("y", command.y, Access::update);
  }
  static void check(const Recorder& recorder, const blas::Axpy& command);
};

template <>
struct Definition<blas::Scal> {
  static constexpr Opcode opcode = Opcode::scal;

  static void fields(auto& visitor, auto& command) {
    coefficient_field(visitor, "alpha", command.alpha);
    visitor.operand("x", command.x, Access::update);
  }
  static void check(const Recorder& recorder, const blas::Scal& command);
};

template <>
struct Definition<blas::Swap> {
  static constexpr Opcode opcode = Opcode::swap;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("x", command.x, Access::update);
    visitor.operand("y", command.y, Access::update);
  }
  static void check(const Recorder& recorder, const blas::Swap& command);
};

template <>
struct Definition<blas::Rot> {
  static constexpr Opcode opcode = Opcode::rot;

  static void fields(auto& visitor, auto& command) {
    coefficient_field(visitor, "c", command.c);
    coefficient_field(visitor, "s", command.s);
    visitor.operand("x", command.x, Access::update);
    visitor.operand("y", command.y, Access::update);
  }
  static void check(const Recorder& recorder, const blas::Rot& command);
};

template <>
struct Definition<blas::Dot> {
  static constexpr Opcode opcode = Opcode::dot;

  static void fields(auto& visitor, auto& command) {
    visitor.value(command.conjugate);
    visitor.operand("x", command.x, Access::read);
    visitor.operand("y", command.y, Access::read);
    visitor.operand("result", command.result, Access::write);
  }
  static void check(const Recorder& recorder, const blas::Dot& command);
};

template <>
struct Definition<blas::Nrm2> {
  static constexpr Opcode opcode = Opcode::nrm2;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("x", command.x, Access::read);
    visitor.operand("result", command.result, Access::write);
  }
  static void check(const Recorder& recorder, const blas::Nrm2& command);
};

template <>
struct Definition<blas::Asum> : Definition<blas::Nrm2> {
  static constexpr Opcode opcode = Opcode::asum;

  static void check(const Recorder& recorder, const blas::Asum& command);
};

template <>
struct Definition<blas::Iamax> : Definition<blas::Nrm2> {
  static constexpr Opcode opcode = Opcode::iamax;

  static void check(const Recorder& recorder, const blas::Iamax& command);
};

template <>
struct Definition<blas::Iamin> : Definition<blas::Nrm2> {
  static constexpr Opcode opcode = Opcode::iamin;

  static void check(const Recorder& recorder, const blas::Iamin& command);
};

}  // namespace outlive::detail
