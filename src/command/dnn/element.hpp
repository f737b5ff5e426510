#pragma once

// The commands whose operands all have one shape.

#include <outlive/dnn.hpp>

#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

template <>
struct Definition<dnn::Activation> {
  static constexpr Opcode opcode = Opcode::activation;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("x", command.x, Access::read);
    visitor.operand("y", command.y, Access::write);
    visitor.value(command.function);
  }
  static void check(const Recorder& recorder, const dnn::Activation& command);
};

template <>
struct Definition<dnn::ActivationBackward> {
  static constexpr Opcode opcode = Opcode::activation_backward;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("x", command.x, Access::read);
    visitor.operand("dy", command.dy, Access::read);
    visitor.operand("dx", command.dx, Access::write);
    visitor.value(command.function);
  }
  static void check(const Recorder& recorder, const dnn::ActivationBackward& command);
};

template <>
struct Definition<dnn::Softmax> {
  static constexpr Opcode opcode = Opcode::softmax;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("x", command.x, Access::read);
    visitor.operand("y", command.y, Access::write);
    visitor.value(command.axis);
    visitor.value(command.log);
  }
  static void check(const Recorder& recorder, const dnn::Softmax& command);
};

template <>
struct Definition<dnn::SoftmaxBackward> {
  static constexpr Opcode opcode = Opcode::softmax_backward;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("y", command.y, Access::read);
    visitor.operand("dy", command.dy, Access::read);
    visitor.operand("dx", command.dx, Access::write);
    visitor.value(command.axis);
    visitor.value(command.log);
  }
  static void check(const Recorder& recorder, const dnn::SoftmaxBackward& command);
};

template <>
struct Definition<dnn::Dropout> {
  static constexpr Opcode opcode = Opcode::dropout;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("x", command.x, Access::read);
    visitor.operand("y", command.y, Access::write);
    visitor.value(command.probability);
    visitor.value(command.key);
  }
  static void check(const Recorder& recorder, const dnn::Dropout& command);
};

template <>
struct Definition<dnn::DropoutBackward> {
  static constexpr Opcode opcode = Opcode::dropout_backward;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("dy", command.dy, Access::read);
    visitor.operand("dx", command.dx, Access::write);
    visitor.value(command.probability);
    visitor.value(command.key);
  }
  static void check(const Recorder& recorder, const dnn::DropoutBackward& command);
};

}  // namespace outlive::detail
