#include "command/dnn/pooling.hpp"

#include "command/dnn/runner.hpp"
#include "command/dnn/sliding.hpp"
#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace neural {
namespace {

Slides slides_of(const auto& command, const char* name, const View& input) {
  const Opcode opcode = Definition<std::remove_cvref_t<decltype(command)>>::opcode;
  return Sliding{command.window, command.padding,
                 command.stride.empty() ? command.window : command.stride, command.dilation,
                 command.ceil_mode}
      .over(row(opcode).name, name, input.shape());
}

void check_pooling(const Recorder& recorder, const auto& command, const char* input_name,
                   const View& input, const char* output_name, const View& output) {
  recorder.require_served(input.dtype());
  recorder.require_known("pool", command.pool, dnn::Pool::average_unpadded);
  if (command.window.empty()) refuse("{}: it needs a window", recorder.name());
  const Slides slides = slides_of(command, input_name, input);
  for (const pass::Slide& slide : slides) {
    if (slide.padding > slide.window / 2) {
      refuse("{}: the padding {} is more than half the window {}", recorder.name(), command.padding,
             command.window);
    }
    if (slide.dilation > 1 && command.pool != dnn::Pool::max) {
      refuse("{}: an average takes no dilation", recorder.name());
    }
  }
  recorder.require(output_name, output, input.dtype(), slid_shape(slides, input.shape()));
  require_countable(recorder.name(), input_name, input.shape(), 2);
  require_countable(recorder.name(), output_name, output.shape(), 2);
}

pass::Pooled pooled(const auto& command, const View& input, bool channels_last) {
  const Slides slides = slides_of(command, "x", input);
  return {.axes = {slides[0], slides[1], slides[2]},
          .inner = channels_last ? input.shape()[1] : 1,
          .maximum = command.pool == dnn::Pool::max,
          .count_padding = command.pool == dnn::Pool::average};
}

}  // namespace

void lower(Runner& runner, const dnn::Pooling& command) {
  const bool channels_last = has_channels_last(command.x);
  const Order order = image_order(command.x.rank(), channels_last);
  const View x = runner.stage(command.x, Access::read, order);
  const View y = runner.stage(command.y, Access::write, order);
  const pass::Pooled images = pooled(command, x, channels_last);
  runner.map(pass::Pool{images, address(x), address(y)}, x.dtype(), y.size(), images.inner);
}

void lower(Runner& runner, const dnn::PoolingBackward& command) {
  const bool channels_last = has_channels_last(command.dx);
  const Order order = image_order(command.dx.rank(), channels_last);
  const View dy = runner.stage(command.dy, Access::read, order);
  const View dx = runner.stage(command.dx, Access::write, order);
  pass::Pooled images = pooled(command, dx, channels_last);
  if (images.maximum) {
    const View x = runner.stage(*command.x, Access::read, order);
    images.winners = reinterpret_cast<int*>(address(runner.allocate(DType::i32, dy.shape())));
    runner.map(pass::Pool{images, address(x)}, x.dtype(), dy.size(), images.inner);
  }
  runner.map(pass::PoolBackward{images, address(dy), address(dx)}, dx.dtype(), dx.size(),
             images.inner);
}

}  // namespace neural

void Definition<dnn::Pooling>::check(const Recorder& recorder, const dnn::Pooling& command) {
  neural::check_pooling(recorder, command, "x", command.x, "y", command.y);
}

void Definition<dnn::PoolingBackward>::check(const Recorder& recorder,
                                             const dnn::PoolingBackward& command) {
  neural::check_pooling(recorder, command, "dx", command.dx, "dy", command.dy);
  if (command.x) {
    recorder.require("x", *command.x, command.dx.dtype(), command.dx.shape());
  } else if (command.pool == dnn::Pool::max) {
    refuse("{}: the gradient of a maximum needs x", recorder.name());
  }
}

void record(Program& program, const dnn::Pooling& command) { record_defined(program, command); }
void record(Program& program, const dnn::PoolingBackward& command) {
  record_defined(program, command);
}

}  // namespace outlive::detail
