#include "command/dnn/convolution.hpp"

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace neural {
namespace {

struct Names {
  const char* x;
  const char* weight;
  const char* y;
  const char* bias;
};

Names names_in(Opcode opcode) {
  if (opcode == Opcode::convolution) return {"x", "weight", "y", "bias"};
  if (opcode == Opcode::convolution_input_gradient) return {"dx", "weight", "dy", nullptr};
  return {"x", "dweight", "dy", "dbias"};
}

}  // namespace

Convolving::Convolving(const auto& command, View input, View filter, View output)
    : opcode(Definition<std::remove_cvref_t<decltype(command)>>::opcode),
      x(std::move(input)),
      weight(std::move(filter)),
      y(std::move(output)),
      sliding{{}, command.padding, command.stride, command.dilation},
      groups(command.groups),
      allow_tf32(command.allow_tf32) {
  for (std::size_t axis = 2; axis < weight.rank(); ++axis) {
    sliding.window.push_back(weight.shape()[axis]);
  }
}

Convolving::Convolving(const dnn::Convolution& command)
    : Convolving(command, command.x, command.weight, command.y) {
  bias = command.bias;
  activation = command.activation;
}

Convolving::Convolving(const dnn::ConvolutionInputGradient& command)
    : Convolving(command, command.dx, command.weight, command.dy) {}

Convolving::Convolving(const dnn::ConvolutionWeightGradient& command)
    : Convolving(command, command.x, command.dweight, command.dy) {
  bias = command.dbias;
}

Slides Convolving::slides() const {
  return sliding.over(row(opcode).name, names_in(opcode).x, x.shape());
}

void ConvolutionDefinition::check(const Recorder& recorder, const Convolving& command) {
  const Names names = names_in(command.opcode);
  const Shape& image = command.x.shape();
  const Shape& filter = command.weight.shape();
  const DType dtype = command.x.dtype();
  recorder.require_served(dtype);
  recorder.require_known("function", command.activation, dnn::Function::elu);
  if (filter.size() != image.size() || command.weight.size() == 0) {
    refuse("{}: {} is {}, but must have as many axes as {} {}, and none empty", recorder.name(),
           names.weight, filter, names.x, image);
  }
  Shape output = slid_shape(command.slides(), image);
  if (command.groups < 1 || image[1] % command.groups != 0 || filter[0] % command.groups != 0) {
    refuse("{}: {} groups do not divide both the {} input and the {} output channels",
           recorder.name(), command.groups, image[1], filter[0]);
  }
  Shape expected = filter;
  expected[1] = image[1] / command.groups;
  output[1] = filter[0];
  recorder.require(names.weight, command.weight, dtype, expected);
  recorder.require(names.y, command.y, dtype, output);
  if (command.bias) recorder.require(names.bias, *command.bias, dtype, {filter[0]});
  require_countable(recorder.name(), names.x, image);
  require_countable(recorder.name(), names.weight, filter);
  require_countable(recorder.name(), names.y, output);
}

}  // namespace neural

void record(Program& program, const dnn::Convolution& command) { record_defined(program, command); }
void record(Program& program, const dnn::ConvolutionInputGradient& command) {
  record_defined(program, command);
}
void record(Program& program, const dnn::ConvolutionWeightGradient& command) {
  record_defined(program, command);
}

}  // namespace outlive::detail
