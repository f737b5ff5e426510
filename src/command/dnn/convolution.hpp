#pragma once

#include <outlive/dnn.hpp>

#include "command/dnn/sliding.hpp"
#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

namespace neural {

// A convolution or either gradient. Each finds one of x, weight and y from the other two, where a
// gradient takes the place of its variable.
struct Convolving {
  Convolving(const dnn::Convolution& command);
  Convolving(const dnn::ConvolutionInputGradient& command);
  Convolving(const dnn::ConvolutionWeightGradient& command);

  Slides slides() const;

  Opcode opcode;
  View x;
  View weight;
  View y;
  std::optional<View> bias{};
  dnn::Function activation = dnn::Function::identity;
  Sliding sliding;
  std::int64_t groups;
  bool allow_tf32;

 private:
  Convolving(const auto& command, View input, View filter, View output);
};

struct ConvolutionDefinition {
  static void options(auto& visitor, auto& command) {
    visitor.value(command.padding);
    visitor.value(command.stride);
    visitor.value(command.dilation);
    visitor.value(command.groups);
    visitor.value(command.allow_tf32);
  }
  static void check(const Recorder& recorder, const Convolving& command);
};

}  // namespace neural

template <>
struct Definition<dnn::Convolution> : neural::ConvolutionDefinition {
  static constexpr Opcode opcode = Opcode::convolution;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("x", command.x, Access::read);
    visitor.operand("weight", command.weight, Access::read);
    visitor.operand("y", command.y, Access::write);
    optional_operand(visitor, "bias", command.bias, Access::read);
    visitor.value(command.activation);
    options(visitor, command);
  }
};

template <>
struct Definition<dnn::ConvolutionInputGradient> : neural::ConvolutionDefinition {
  static constexpr Opcode opcode = Opcode::convolution_input_gradient;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("weight", command.weight, Access::read);
    visitor.operand("dy", command.dy, Access::read);
    visitor.operand("dx", command.dx, Access::write);
    options(visitor, command);
  }
};

template <>
struct Definition<dnn::ConvolutionWeightGradient> : neural::ConvolutionDefinition {
  static constexpr Opcode opcode = Opcode::convolution_weight_gradient;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("x", command.x, Access::read);
    visitor.operand("dy", command.dy, Access::read);
    visitor.operand("dweight", command.dweight, Access::write);
    optional_operand(visitor, "dbias", command.dbias, Access::write);
    options(visitor, command);
  }
};

}  // namespace outlive::detail
