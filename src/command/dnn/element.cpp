#include "command/dnn/element.hpp"

#include <cmath>

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace neural {
namespace {

void require_alike(const Recorder& recorder, const View& leader,
                   std::initializer_list<std::pair<const char*, const View&>> others) {
  recorder.require_served(leader.dtype());
  for (const auto& [name, view] : others) {
    recorder.require(name, view, leader.dtype(), leader.shape());
  }
}

void require_axis(const Recorder& recorder, int axis, const View& view) {
  const auto rank = static_cast<int>(view.rank());
  if (axis < -rank || axis >= rank) {
    refuse("{}: the shape {} has no axis {}", recorder.name(), view.shape(), axis);
  }
}

void require_probability(const Recorder& recorder, double probability) {
  if (std::isnan(probability) || probability < 0 || probability > 1) {
    refuse("{}: the probability {} is not from 0 to 1", recorder.name(), probability);
  }
}

}  // namespace
}  // namespace neural

void Definition<dnn::Activation>::check(const Recorder& recorder, const dnn::Activation& command) {
  neural::require_alike(recorder, command.x, {{"y", command.y}});
  recorder.require_known("function", command.function, dnn::Function::elu);
}

void Definition<dnn::ActivationBackward>::check(const Recorder& recorder,
                                                const dnn::ActivationBackward& command) {
  neural::require_alike(recorder, command.x, {{"dy", command.dy}, {"dx", command.dx}});
  recorder.require_known("function", command.function, dnn::Function::elu);
}

void Definition<dnn::Softmax>::check(const Recorder& recorder, const dnn::Softmax& command) {
  neural::require_alike(recorder, command.x, {{"y", command.y}});
  neural::require_axis(recorder, command.axis, command.x);
}

void Definition<dnn::SoftmaxBackward>::check(const Recorder& recorder,
                                             const dnn::SoftmaxBackward& command) {
  neural::require_alike(recorder, command.y, {{"dy", command.dy}, {"dx", command.dx}});
  neural::require_axis(recorder, command.axis, command.y);
}

void Definition<dnn::Dropout>::check(const Recorder& recorder, const dnn::Dropout& command) {
  neural::require_alike(recorder, command.x, {{"y", command.y}});
  neural::require_probability(recorder, command.probability);
}

void Definition<dnn::DropoutBackward>::check(const Recorder& recorder,
                                             const dnn::DropoutBackward& command) {
  neural::require_alike(recorder, command.dy, {{"dx", command.dx}});
  neural::require_probability(recorder, command.probability);
}

void record(Program& program, const dnn::Activation& command) { record_defined(program, command); }
void record(Program& program, const dnn::ActivationBackward& command) {
  record_defined(program, command);
}
void record(Program& program, const dnn::Softmax& command) { record_defined(program, command); }
void record(Program& program, const dnn::SoftmaxBackward& command) {
  record_defined(program, command);
}
void record(Program& program, const dnn::Dropout& command) { record_defined(program, command); }
void record(Program& program, const dnn::DropoutBackward& command) {
  record_defined(program, command);
}

}  // namespace outlive::detail
