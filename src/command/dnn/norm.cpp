#include "command/dnn/norm.hpp"

#include <cmath>

#include "command/recorder.hpp"
#include "core/format.hpp"
#include "core/type.hpp"

namespace outlive::detail {
namespace neural {
namespace {

Shape parameter_shape(const Recorder& recorder, const Norming& norm) {
  const Shape& shape = norm.x.shape();
  if (norm.over_last_axes()) {
    if (norm.axes < 1 || std::cmp_greater(norm.axes, shape.size())) {
      refuse("{}: it cannot take the last {} axes of the shape {}", recorder.name(), norm.axes,
             shape);
    }
    return Shape({shape.end() - norm.axes, shape.end()});
  }
  if (shape.size() < 2) refuse("{}: x is {}, and so has no channels", recorder.name(), shape);
  if (norm.groups < 1 || shape[1] % norm.groups != 0) {
    refuse("{}: {} groups do not divide the {} channels", recorder.name(), norm.groups, shape[1]);
  }
  return {shape[1]};
}

void check_batch(const Recorder& recorder, const Norming& norm) {
  if (norm.running_mean.has_value() != norm.running_variance.has_value()) {
    refuse("{}: running_mean and running_variance go together", recorder.name());
  }
  if (!norm.training && !norm.running_mean) {
    refuse("{}: outside training it needs running_mean and running_variance", recorder.name());
  }
  if (norm.training && norm.x.shape()[0] * count_of(norm.x.shape(), 2) == 1) {
    refuse("{}: training needs more than one value for each channel, but x is {}", recorder.name(),
           norm.x.shape());
  }
  if (std::isnan(norm.momentum) || norm.momentum < 0 || norm.momentum > 1) {
    refuse("{}: the momentum {} is not from 0 to 1", recorder.name(), norm.momentum);
  }
}

}  // namespace

void check_norm(const Recorder& recorder, const Norming& norm) {
  const DType dtype = norm.x.dtype();
  recorder.require_served(dtype);
  recorder.require(norm.dy ? "dx" : "y", norm.output, dtype, norm.x.shape());
  if (norm.dy) recorder.require("dy", *norm.dy, dtype, norm.x.shape());
  if (!std::isfinite(norm.epsilon) || norm.epsilon < 0) {
    refuse("{}: epsilon is {}, but must be finite and not negative", recorder.name(), norm.epsilon);
  }
  const Shape shape = parameter_shape(recorder, norm);
  const auto parameter = [&](const char* name, const std::optional<View>& view) {
    if (!view) return;
    recorder.require(name, *view, view->dtype() == accumulator_of(dtype) ? view->dtype() : dtype,
                     shape);
  };
  parameter("weight", norm.weight);
  parameter("bias", norm.bias);
  parameter("dweight", norm.dweight);
  parameter("dbias", norm.dbias);
  parameter("running_mean", norm.running_mean);
  parameter("running_variance", norm.running_variance);
  if (norm.kind == NormKind::batch) check_batch(recorder, norm);
}

}  // namespace neural

void record(Program& program, const dnn::BatchNorm& command) { record_defined(program, command); }
void record(Program& program, const dnn::BatchNormBackward& command) {
  record_defined(program, command);
}
void record(Program& program, const dnn::LayerNorm& command) { record_defined(program, command); }
void record(Program& program, const dnn::LayerNormBackward& command) {
  record_defined(program, command);
}
void record(Program& program, const dnn::InstanceNorm& command) {
  record_defined(program, command);
}
void record(Program& program, const dnn::InstanceNormBackward& command) {
  record_defined(program, command);
}
void record(Program& program, const dnn::GroupNorm& command) { record_defined(program, command); }
void record(Program& program, const dnn::GroupNormBackward& command) {
  record_defined(program, command);
}
void record(Program& program, const dnn::RmsNorm& command) { record_defined(program, command); }
void record(Program& program, const dnn::RmsNormBackward& command) {
  record_defined(program, command);
}

}  // namespace outlive::detail
