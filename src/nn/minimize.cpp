// A whole step down the gradient of a loss, alone or in two halves for several ranks.

#include <algorithm>

#include <outlive/nn/optimizers.hpp>

#include "nn/buckets.hpp"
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
  const bool wide =
      loss.dtype() == DType::f64 || std::ranges::count(parameters, DType::f64, &Value::dtype) > 0;
  const DType dtype = wide ? DType::f64 : DType::f32;
  const auto flat = [&](const Value& x) { return cast(reshape(x, {x.size()}), dtype); };
  const std::vector<Bucket> buckets =
      buckets_of(tape.recall(loss), parameters, dtype, options.bucket_bytes);
  std::vector<Value> gradients = grad(tape.recall(loss), parameters);

  SplitStep halves;
  for (const Bucket& bucket : buckets) {
    const bool is_last = &bucket == &buckets.back();
    std::vector<Value> parts;
    parts.reserve(bucket.members.size() + 1);
    for (const std::size_t i : bucket.members) parts.push_back(flat(gradients[i]));
    if (is_last) parts.push_back(flat(tape.recall(loss)));
    const Value own = concatenate(parts);
    const Value mean = tape.input(bucket.name, dtype, own.shape());
    halves.gradients.outputs.push_back(own);
    halves.update.inputs.push_back(mean);

    std::int64_t first = 0;
    for (const std::size_t i : bucket.members) {
      const std::int64_t end = first + parameters[i].size();
      gradients[i] = reshape(slice(mean, 0, first, end), parameters[i].shape());
      first = end;
    }
    if (is_last) halves.update.outputs = {reshape(slice(mean, 0, first, first + 1), {})};
  }
  halves.update.updates =
      descend(tape, optimizer, parameters, gradients, max_norm, options.accumulate);
  return halves;
}

}  // namespace outlive::nn
