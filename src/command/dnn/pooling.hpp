#pragma once

#include <outlive/dnn.hpp>

#include "command/dnn/sliding.hpp"
#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

namespace neural {

// How either command's window moves over `input`, which has that `name`.
Slides slides_of(const auto& command, const char* name, const View& input) {
  const Opcode opcode = Definition<std::remove_cvref_t<decltype(command)>>::opcode;
  return Sliding{command.window, command.padding,
                 command.stride.empty() ? command.window : command.stride, command.dilation,
                 command.ceil_mode}
      .over(row(opcode).name, name, input.shape());
}

void pooling_fields(auto& visitor, auto& command) {
  visitor.value(command.pool);
  visitor.value(command.window);
  visitor.value(command.padding);
  visitor.value(command.stride);
  visitor.value(command.dilation);
  visitor.value(command.ceil_mode);
}

}  // namespace neural

template <>
struct Definition<dnn::Pooling> {
  static constexpr Opcode opcode = Opcode::pooling;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("x", command.x, Access::read);
    visitor.operand("y", command.y, Access::write);
    neural::pooling_fields(visitor, command);
  }
  static void check(const Recorder& recorder, const dnn::Pooling& command);
};

template <>
struct Definition<dnn::PoolingBackward> {
  static constexpr Opcode opcode = Opcode::pooling_backward;

  static void fields(auto& visitor, auto& command) {
    optional_operand(visitor, "x", command.x, Access::read);
    visitor.operand("dy", command.dy, Access::read);
    visitor.operand("dx", command.dx, Access::write);
    neural::pooling_fields(visitor, command);
  }
  static void check(const Recorder& recorder, const dnn::PoolingBackward& command);
};

}  // namespace outlive::detail
