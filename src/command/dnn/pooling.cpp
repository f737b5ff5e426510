#include "command/dnn/pooling.hpp"

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace neural {
namespace {

void check_pooling(const Recorder& recorder, const auto& command, const char* input_name,
                   const View& input, const char* output_name, const View& output) {
  recorder.require_served(input.dtype());
  recorder.require_known("pool", command.pool, dnn::Pool::average_unpadded);
  if (command.window.empty()) refuse("{}: it needs a window", recorder.name());
  const Slides slides = slides_of(command, input_name, input);
  for (const Slide& slide : slides) {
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

}  // namespace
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
