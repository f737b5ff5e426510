#include "backend/dnn/lowering.hpp"
#include "backend/strides.hpp"

namespace outlive::detail::neural {

bool serve_if_empty(Runner& runner, const Convolving& command) {
  if (command.x.size() > 0) return false;
  if (command.opcode == Opcode::convolution_weight_gradient) {
    runner.clear(command.weight);
    runner.clear(command.bias);
  }
  return true;
}

Convolving staged(Runner& runner, Convolving command, bool channels_last, DType dtype) {
  const Shape order = image_order(command.x.rank(), channels_last);
  const auto stage = [&](View& view, Opcode writer, const std::optional<Shape>& axes) {
    view = runner.stage(view, command.opcode == writer ? Access::write : Access::read, axes, dtype);
  };
  stage(command.x, Opcode::convolution_input_gradient, order);
  stage(command.weight, Opcode::convolution_weight_gradient, order);
  stage(command.y, Opcode::convolution, order);
  if (command.bias) stage(*command.bias, Opcode::convolution_weight_gradient, {});
  return command;
}

void complete(Runner& runner, const Convolving& command) {
  if (!command.bias && command.activation == dnn::Function::identity) return;
  const View& y = command.y;
  std::optional<View> bias;
  if (command.bias) {
    Shape shape = reduced_shape(y.shape(), axes_between(2, y.rank()));
    shape[0] = 1;
    bias = command.bias->view(shape);
  }
  if (command.opcode == Opcode::convolution)
    return activate(runner, command.activation, y, bias, y);
  if (bias) runner.sum(y, *bias);
}

}  // namespace outlive::detail::neural
