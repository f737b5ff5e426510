#include <algorithm>

#include "backend/cuda/dnn/runner.hpp"
#include "backend/strides.hpp"

namespace outlive::detail::cuda {
namespace {

// A way to put a convolution to cuDNN.
struct Route {
  bool channels_last;
  DType dtype;
  bool fused = false;  // With the bias and the activation.
};

CudnnKey::Kind kind_of(Opcode opcode) {
  if (opcode == Opcode::convolution) return CudnnKey::Kind::convolution;
  return opcode == Opcode::convolution_input_gradient ? CudnnKey::Kind::input_gradient
                                                      : CudnnKey::Kind::weight_gradient;
}

// The operands' addresses are right if they are staged for the route.
CudnnCall describe(const neural::Convolving& command, const Route& route) {
  const std::size_t rank = std::max<std::size_t>(command.x.rank(), 4);  // cuDNN has no 1-D.
  CudnnCall graph{{.kind = kind_of(command.opcode), .allow_tf32 = command.allow_tf32}};
  const auto bind = [&](CudnnKey::Port port, const View& view, const Shape& extents) {
    Shape shape{extents[0], extents[1]};
    while (shape.size() + extents.size() - 2 < rank) shape.push_back(1);
    for (std::size_t axis = 2; axis < extents.size(); ++axis) shape.push_back(extents[axis]);
    graph.bind(port, laid_out(view_at(address(view), route.dtype, shape),
                              neural::image_order(rank, route.channels_last)));
  };
  bind(CudnnKey::x, command.x, command.x.shape());
  bind(CudnnKey::weight, command.weight, command.weight.shape());
  bind(CudnnKey::y, command.y, command.y.shape());
  if (route.fused) {
    if (command.bias) bind(CudnnKey::bias, *command.bias, {1, command.bias->size()});
    graph.key.relu = command.activation == dnn::Function::relu;
  }
  const neural::Slides slides = command.slides();
  for (const neural::Slide& slide : std::span(slides).last(rank - 2)) {
    // A stride or dilation that is never taken may be huge, or bar a fast engine.
    graph.key.padding.push_back(slide.padding);
    graph.key.stride.push_back(std::min(slide.stride, slide.input + 2 * slide.padding));
    graph.key.dilation.push_back(slide.window == 1 ? 1 : slide.dilation);
  }
  return graph;
}

// Elsewhere cuDNN's fused engines are missing or slow, or approximate the function.
bool worth_fusing(const neural::Convolving& command) {
  const bool relu = command.activation == dnn::Function::relu;
  const bool only_bias = command.bias && command.activation == dnn::Function::identity;
  return command.opcode == Opcode::convolution && (relu || only_bias) && command.groups == 1 &&
         element_size(command.x.dtype()) == 2 && command.x.shape()[1] % 8 == 0 &&
         command.y.shape()[1] % 8 == 0;
}

// The first for which cuDNN has an engine, or else the last.
Route choose_route(DnnRunner& runner, const neural::Convolving& command) {
  const DType dtype = command.x.dtype();
  const bool channels_last =
      neural::has_channels_last(command.x) || neural::has_channels_last(command.y);
  for (const Route& route : {Route{channels_last, dtype, channels_last && worth_fusing(command)},
                             Route{channels_last, dtype}, Route{!channels_last, dtype}}) {
    if (runner.cudnn_serves(describe(command, route).key)) return route;
  }
  return {false, accumulator_of(dtype)};
}

}  // namespace

void lower(DnnRunner& runner, const neural::Convolving& command) {
  if (neural::serve_if_empty(runner, command)) return;
  const Route route = choose_route(runner, command);
  const neural::Convolving dense =
      neural::staged(runner, command, route.channels_last, route.dtype);
  runner.run_graph(command.opcode, describe(dense, route));
  if (!route.fused) neural::complete(runner, dense);
}

}  // namespace outlive::detail::cuda
