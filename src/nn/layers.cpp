#include <cmath>

#include <outlive/nn/layers.hpp>

#include "nn/support.hpp"

namespace outlive::nn {
namespace {

Initializer within_root_of(std::int64_t inputs) {
  const double bound = 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(inputs, 1)));
  return uniform(-bound, bound);
}

void require_extent(const char* layer, const Value& x, std::int64_t axis, const Value& weight) {
  require(x.rank() >= (axis < 0 ? 1U : 2U) && x.extent(axis) == weight.size(),
          std::string(layer) + ": the input " + to_string(x.extents()) +
              " does not suit the weight " + to_string(weight.shape()));
}

// A vector with an element for each channel, so that it broadcasts to [batch, channels, ...].
Value by_channel(const Value& vector, std::size_t rank) {
  Shape shape{vector.size()};
  while (shape.size() + 1 < rank) shape.push_back(1);
  return reshape(vector, shape);
}

Value for_input(const Value& parameter, const Value& x) {
  const bool narrow = x.dtype() == DType::f16 || x.dtype() == DType::bf16;
  return narrow && parameter.dtype() == DType::f32 ? cast(parameter, x.dtype()) : parameter;
}

}  // namespace

Linear::Linear(const Scope& scope, Index inputs, Index outputs, const LinearOptions& options)
    : weight(scope.parameter("weight", {outputs, inputs},
                             options.initializer ? options.initializer : within_root_of(inputs))) {
  if (options.bias) bias = scope.parameter("bias", {outputs}, within_root_of(inputs));
}

Value Linear::operator()(const Value& x) const {
  const Value product = matmul(x, transpose(for_input(weight, x)));
  return bias ? product + for_input(*bias, x) : product;
}

Embedding::Embedding(const Scope& scope, Index count, Index width, const Initializer& initializer)
    : weight(scope.parameter("weight", {count, width}, initializer)) {}

Conv2d::Conv2d(const Scope& scope, Index inputs, Index outputs, const Shape& window,
               const Conv2dOptions& options)
    : sliding(options.sliding), groups(options.groups) {
  require(window.size() == 1 || window.size() == 2,
          "Conv2d: the window " + to_string(window) + " must have one extent or two");
  require(groups > 0 && inputs % groups == 0 && outputs % groups == 0,
          "Conv2d: the groups must divide the inputs and the outputs");
  const Shape shape{outputs, inputs / groups, window[0], window[window.size() - 1]};
  const Initializer usual = within_root_of(shape[1] * shape[2] * shape[3]);
  weight = scope.parameter("weight", shape, options.initializer ? options.initializer : usual);
  if (options.bias) bias = scope.parameter("bias", {outputs}, usual);
}

Value Conv2d::operator()(const Value& x) const {
  const Value product = convolution(x, for_input(weight, x), sliding, groups);
  return bias ? product + by_channel(for_input(*bias, x), 4) : product;
}

BatchNorm::BatchNorm(const Scope& scope, Index channels)
    : weight(scope.parameter("weight", {channels}, constant(1))),
      bias(scope.parameter("bias", {channels}, constant(0))),
      running_mean(
          scope.state("running_mean", Tensor::filled(wide_dtype(scope.dtype()), {channels}))),
      running_variance(
          scope.state("running_var", Tensor::filled(wide_dtype(scope.dtype()), {channels}, 1))) {}

Value BatchNorm::operator()(const Value& x, Pass& pass) const {
  require_extent("BatchNorm", x, 1, weight);
  const auto spread = [&](const Value& vector) { return by_channel(widened(vector), x.rank()); };
  const Value wide = widened(x);
  const Value centre = pass.read(running_mean);
  Value variance = pass.read(running_variance);
  const bool training = pass.mode() == Pass::Mode::training;
  Shape others{0};
  while (others.size() + 1 < x.rank()) others.push_back(std::ssize(others) + 1);
  const Value batch_centre = training ? mean(wide, others) : centre;
  const Value centred = wide - spread(batch_centre);
  if (training) {
    Extent terms = 1;
    for (const std::int64_t axis : others) terms = terms * x.extents()[axis];
    require(terms.least() > 1,
            "BatchNorm: training needs more than one element in each channel of " +
                to_string(x.extents()));
    const Value count = cast(value_of(x, terms), DType::f64);
    const Value share = cast(momentum * count / (count - 1), wide.dtype());
    const Value batch_variance = mean(centred * centred, others);
    pass.write(running_mean, (1 - momentum) * centre + momentum * batch_centre);
    pass.write(running_variance, (1 - momentum) * variance + share * batch_variance);
    variance = batch_variance;
  }
  return cast(centred * spread(widened(weight) / sqrt(variance + epsilon)) + spread(bias),
              x.dtype());
}

LayerNorm::LayerNorm(const Scope& scope, Index width)
    : weight(scope.parameter("weight", {width}, constant(1))),
      bias(scope.parameter("bias", {width}, constant(0))) {}

Value LayerNorm::operator()(const Value& x) const {
  require_extent("LayerNorm", x, -1, weight);
  const Value wide = widened(x);
  const Value centred = wide - mean(wide, -1, /*keep=*/true);
  const Value scale = 1 / sqrt(mean(centred * centred, -1, /*keep=*/true) + epsilon);
  return cast(centred * scale * widened(weight) + widened(bias), x.dtype());
}

RmsNorm::RmsNorm(const Scope& scope, Index width)
    : weight(scope.parameter("weight", {width}, constant(1))) {}

Value RmsNorm::operator()(const Value& x) const {
  require_extent("RmsNorm", x, -1, weight);
  const Value wide = widened(x);
  return cast(wide * (1 / sqrt(mean(wide * wide, -1, /*keep=*/true) + epsilon)) * widened(weight),
              x.dtype());
}

Dropout::Dropout(const Scope& scope, double chance) : key(scope.key("key")), probability(chance) {
  require(chance >= 0 && chance <= 1,
          "Dropout: " + std::to_string(chance) + " is not a probability");
}

Value Dropout::operator()(const Value& x, Pass& pass) const {
  if (pass.mode() != Pass::Mode::training || probability == 0) return x;
  const Value now = pass.read(key);
  pass.write(key, next_key(now, DType::f32, x.extents()));
  const Value scaled = widened(x) * (probability < 1 ? 1 / (1 - probability) : 0);
  return cast(where(outlive::uniform(now, DType::f32, x.extents()) >= probability, scaled, 0),
              x.dtype());
}

Value cross_entropy(const Value& logits, const Value& targets) {
  const Extents& shape = logits.extents();
  require(!shape.empty() && Extents(std::span(shape).first(shape.size() - 1)) == targets.extents(),
          "cross_entropy: the logits " + to_string(shape) + " do not suit the targets " +
              to_string(targets.extents()));
  // This is `log_softmax`, but the target is picked first, so that the gradient sums no row of
  // zeros.
  const Value wide = widened(logits);
  const Value shifted =
      shape[shape.size() - 1] == 0 ? wide : wide - stop_gradient(max(wide, -1, /*keep=*/true));
  return -mean(gather(shifted, targets, -1, targets.rank()) - log(sum(exp(shifted), -1)));
}

Value squared_error(const Value& predictions, const Value& targets) {
  // Broadcasting [n, 1] against [n] would quietly give another loss.
  require(predictions.extents() == targets.extents(),
          "squared_error: the shapes " + to_string(predictions.extents()) + " and " +
              to_string(targets.extents()) + " differ");
  const Value error = widened(predictions) - cast(targets, wide_dtype(predictions.dtype()));
  return mean(error * error);
}

}  // namespace outlive::nn
