#pragma once

#include <outlive/tensor.hpp>

#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

namespace tensors {

// A command as it travels to cuTENSOR's actor.
template <class Command>
struct ByCutensor : Command {};

inline bool is_zero(const Scalar& factor) { return !factor.to<bool>(); }
inline bool is_one(const Scalar& factor) { return factor.to<std::complex<double>>() == 1.0; }

// Of an output that `beta` scales.
inline Access scaled_by(const Scalar& beta) {
  return is_zero(beta) ? Access::write : Access::update;
}

// `axes`, with the negative ones counted from the end.
Shape from_the_front(const Shape& axes, std::size_t rank);

// As in "operands[2]".
const char* operand_name(std::size_t index);

// For `fields`: the length of a string or a vector, whose elements follow.
void length_field(auto& visitor, auto& sequence) {
  std::size_t length = sequence.size();  // NOLINT(misc-const-correctness): a Reader sets it.
  visitor.value(length);
  if constexpr (requires { sequence.resize(length); }) sequence.resize(length);
}

}  // namespace tensors

template <>
struct Definition<tensor::Einsum> {
  static constexpr Opcode opcode = Opcode::einsum;
  static constexpr Opcode by_cutensor = Opcode::einsum_by_cutensor;

  static void fields(auto& visitor, auto& command) {
    tensors::length_field(visitor, command.subscripts);
    for (auto& character : command.subscripts) visitor.value(character);
    tensors::length_field(visitor, command.operands);
    for (std::size_t i = 0; i < command.operands.size(); ++i) {
      visitor.operand(tensors::operand_name(i), command.operands[i], Access::read);
    }
    visitor.value(command.alpha);
    visitor.value(command.beta);
    visitor.value(command.allow_tf32);
    visitor.operand("to", command.to, tensors::scaled_by(command.beta));
  }
  static void check(const Recorder& recorder, const tensor::Einsum& command);
};

template <>
struct Definition<tensor::Permute> {
  static constexpr Opcode opcode = Opcode::permute;
  static constexpr Opcode by_cutensor = Opcode::permute_by_cutensor;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("from", command.from, Access::read);
    visitor.operand("to", command.to, Access::write);
    visitor.value(command.order);
    visitor.value(command.alpha);
  }
  static void check(const Recorder& recorder, const tensor::Permute& command);
};

template <>
struct Definition<tensor::Reduce> {
  static constexpr Opcode opcode = Opcode::reduce;
  static constexpr Opcode by_cutensor = Opcode::reduce_by_cutensor;

  static void fields(auto& visitor, auto& command) {
    visitor.value(command.axes);
    visitor.value(command.operation);
    visitor.value(command.alpha);
    visitor.value(command.beta);
    visitor.operand("from", command.from, Access::read);
    visitor.operand("to", command.to, tensors::scaled_by(command.beta));
  }
  static void check(const Recorder& recorder, const tensor::Reduce& command);
};

template <>
struct Definition<tensor::Elementwise> {
  static constexpr Opcode opcode = Opcode::elementwise;
  static constexpr Opcode by_cutensor = Opcode::elementwise_by_cutensor;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("a", command.a, Access::read);
    visitor.operand("b", command.b, Access::read);
    optional_operand(visitor, "c", command.c, Access::read);
    visitor.operand("to", command.to, Access::write);
    visitor.value(command.operation);
    visitor.value(command.c_operation);
    visitor.value(command.alpha);
    visitor.value(command.beta);
    visitor.value(command.gamma);
  }
  static void check(const Recorder& recorder, const tensor::Elementwise& command);
};

template <class Command>
struct Definition<tensors::ByCutensor<Command>> : Definition<Command> {
  static constexpr Opcode opcode = Definition<Command>::by_cutensor;
};

}  // namespace outlive::detail
