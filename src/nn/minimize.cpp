// A whole step down the gradient of a loss, alone or in two halves for several ranks.

#include <algorithm>

#include <outlive/nn/optimizers.hpp>

#include "nn/support.hpp"

namespace outlive::nn {
namespace {

std::vector<Value> not_frozen(const Tape& tape, const MinimizeOptions& options) {
  const std::vector<Value> all = tape.parameters();
  std::vector<Value> rest = all;
  for (const std::string& part : options.frozen) {
    const auto is_within = [&](const Value& each) {
      return (each.name() + '.').starts_with(part + '.');
    };
    require(std::ranges::any_of(all, is_within),
            "minimize: \"" + part + "\" is frozen, but names no parameter");
    std::erase_if(rest, is_within);
  }
  require(all.empty() || !rest.empty(), "minimize: every parameter is frozen");
  return rest;
}

std::vector<Update> descend(Tape& tape, const Optimizer& optimizer,
                            const std::vector<Value>& parameters, std::vector<Value> gradients,
                            std::optional<double> max_norm, std::int64_t accumulate) {
  require(accumulate > 0,
          "minimize: it cannot accumulate over " + std::to_string(accumulate) + " steps");
  const Scope scope = Scope(tape) / "optimizer";
  const auto moves = [&] {
    return step(scope, optimizer, parameters,
                max_norm ? clip_by_norm(gradients, *max_norm) : gradients);
  };
  if (accumulate == 1) return moves();

  const Value batches = scope.state("batches", std::int64_t{0});
  const Value is_due = equal((batches + 1) % accumulate, 0);
  std::vector<Update> updates{{batches, batches + 1}};
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Value wide = widened(gradients[i]);
    const Value sum = (scope / parameters[i].name()).zeros("sum", wide.dtype(), wide.shape());
    updates.push_back({sum, where(is_due, 0, sum + wide)});
    gradients[i] = (sum + wide) / accumulate;
  }
  for (const auto& [target, value] : moves())
    updates.push_back({target, where(is_due, value, target)});
  return updates;
}

// The places at which the buckets begin and end among the parameters, from the last parameter down
// to the first, as a backward pass reaches them. They depend on nothing but the parameters' sizes,
// so all ranks have the same.
std::vector<std::size_t> bucket_bounds(const std::vector<Value>& parameters, DType dtype,
                                       std::optional<std::int64_t> bucket_bytes) {
  require(bucket_bytes.value_or(1) > 0,
          "minimize: a bucket cannot have " + std::to_string(bucket_bytes.value_or(1)) + " bytes");
  std::vector<std::size_t> bounds{parameters.size()};
  std::int64_t bytes = 0;
  for (std::size_t end = parameters.size(); bucket_bytes && end > 1; --end) {
    bytes += parameters[end - 1].size() * static_cast<std::int64_t>(size_of(dtype));
    if (bytes < *bucket_bytes) continue;
    bounds.push_back(end - 1);
    bytes = 0;
  }
  bounds.push_back(0);
  return bounds;
}

}  // namespace

std::vector<Update> minimize(Tape& tape, const Value& loss, const Optimizer& optimizer,
                             std::optional<double> max_norm, const MinimizeOptions& options) {
  const std::vector<Value> parameters = not_frozen(tape, options);
  return descend(tape, optimizer, parameters, grad(tape.recall(loss), parameters), max_norm,
                 options.accumulate);
}

SplitStep minimize_in_halves(Tape& tape, const Value& loss, const Optimizer& optimizer,
                             std::optional<double> max_norm, const MinimizeOptions& options) {
  const std::vector<Value> parameters = not_frozen(tape, options);
  std::vector<Value> gradients = grad(tape.recall(loss), parameters);
  const bool wide =
      loss.dtype() == DType::f64 || std::ranges::count(gradients, DType::f64, &Value::dtype) > 0;
  const DType dtype = wide ? DType::f64 : DType::f32;
  const auto flat = [&](const Value& x) { return cast(reshape(x, {x.size()}), dtype); };

  SplitStep halves;
  const std::vector<std::size_t> bounds = bucket_bounds(parameters, dtype, options.bucket_bytes);
  for (std::size_t bucket = 0; bucket + 1 < bounds.size(); ++bucket) {
    const std::size_t begin = bounds[bucket + 1];
    const std::size_t end = bounds[bucket];
    const bool is_last = bucket + 2 == bounds.size();
    std::vector<Value> parts;
    for (std::size_t i = begin; i < end; ++i) parts.push_back(flat(gradients[i]));
    if (is_last) parts.push_back(flat(tape.recall(loss)));
    const Value own = concatenate(parts);
    const Value mean = tape.input(
        "optimizer.gradients" + (is_last ? "" : '.' + std::to_string(bucket)), dtype, own.shape());
    halves.gradients.outputs.push_back(own);
    halves.update.inputs.push_back(mean);

    std::int64_t first = 0;
    for (std::size_t i = begin; i < end; first += parameters[i++].size()) {
      gradients[i] =
          reshape(slice(mean, 0, first, first + parameters[i].size()), parameters[i].shape());
    }
    if (is_last) halves.update.outputs = {reshape(slice(mean, 0, first, first + 1), {})};
  }
  halves.update.updates =
      descend(tape, optimizer, parameters, gradients, max_norm, options.accumulate);
  return halves;
}

}  // namespace outlive::nn
