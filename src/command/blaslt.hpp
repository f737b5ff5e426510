#pragma once

#include <outlive/blaslt.hpp>

#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

// Any of the three commands, as a product a b and what follows it.
struct FusedProduct : blaslt::Matmul {
  enum class Pass : std::uint8_t { forward, input_gradient, weight_gradient };

  FusedProduct(const blaslt::Matmul& command);
  FusedProduct(const blaslt::InputGradient& command);
  FusedProduct(const blaslt::WeightGradient& command);

  DType accumulator() const { return accumulator_of(a.dtype()); }

  Pass pass = Pass::forward;
  std::optional<View> dbias;
};

template <>
struct Definition<blaslt::Matmul> {
  static constexpr Opcode opcode = Opcode::matmul;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("a", command.a, Access::read);
    visitor.operand("b", command.b, Access::read);
    visitor.operand("d", command.d, Access::write);
    optional_operand(visitor, "bias", command.bias, Access::read);
    optional_operand(visitor, "aux", command.aux, Access::write);
    optional_operand(visitor, "c", command.c, Access::read);
    optional_operand(visitor, "scales.a", command.scales.a, Access::read);
    optional_operand(visitor, "scales.b", command.scales.b, Access::read);
    optional_operand(visitor, "scales.d", command.scales.d, Access::read);
    optional_operand(visitor, "d_max", command.d_max, Access::write);
    visitor.value(command.activation);
    visitor.value(command.alpha);
    visitor.value(command.beta);
    visitor.value(command.allow_tf32);
  }
  static void check(const Recorder& recorder, const blaslt::Matmul& command);
};

template <>
struct Definition<blaslt::InputGradient> {
  static constexpr Opcode opcode = Opcode::matmul_input_gradient;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("dy", command.dy, Access::read);
    visitor.operand("weight", command.weight, Access::read);
    visitor.operand("dx", command.dx, Access::write);
    optional_operand(visitor, "aux", command.aux, Access::read);
    optional_operand(visitor, "dbias", command.dbias, Access::write);
    visitor.value(command.activation);
    visitor.value(command.allow_tf32);
  }
  static void check(const Recorder& recorder, const blaslt::InputGradient& command);
};

template <>
struct Definition<blaslt::WeightGradient> {
  static constexpr Opcode opcode = Opcode::matmul_weight_gradient;

  static void fields(auto& visitor, auto& command) {
    visitor.value(command.beta);
    visitor.operand("x", command.x, Access::read);
    visitor.operand("dy", command.dy, Access::read);
    visitor.operand("dweight", command.dweight, command.beta == 0 ? Access::write : Access::update);
    optional_operand(visitor, "dbias", command.dbias, Access::write);
    visitor.value(command.allow_tf32);
  }
  static void check(const Recorder& recorder, const blaslt::WeightGradient& command);
};

constexpr bool is_fp8(DType dtype) { return dtype == DType::f8e4m3 || dtype == DType::f8e5m2; }

}  // namespace outlive::detail
