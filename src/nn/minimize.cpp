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
  std::vector<Value> parts = grad(tape.recall(loss), parameters);
  parts.push_back(tape.recall(loss));
  const bool wide = std::ranges::count(parts, DType::f64, &Value::dtype) > 0;
  for (Value& part : parts)
    part = cast(reshape(part, {part.size()}), wide ? DType::f64 : DType::f32);
  const Value own = concatenate(parts);

  const Value mean = tape.input("optimizer.gradients", own.dtype(), own.shape());
  std::vector<Value> gradients;
  std::int64_t first = 0;
  for (const Value& parameter : parameters) {
    gradients.push_back(
        reshape(slice(mean, 0, first, first + parameter.size()), parameter.shape()));
    first += parameter.size();
  }
  return {
      .gradients = {.outputs = {own}},
      .update = {{mean},
                 {reshape(slice(mean, 0, first, first + 1), {})},
                 descend(tape, optimizer, parameters, gradients, max_norm, options.accumulate)}};
}

}  // namespace outlive::nn
