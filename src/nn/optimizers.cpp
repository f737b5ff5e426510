#include <algorithm>
#include <cmath>
#include <numbers>

#include <outlive/nn/optimizers.hpp>

#include "nn/support.hpp"

namespace outlive::nn {
namespace {

// Gives the next value of one parameter, in its wide dtype.
struct Stepper {
  Value operator()(const Sgd& sgd) const {
    Value direction = decayed(sgd.weight_decay);
    if (sgd.momentum != 0) {
      const Value velocity =
          carry("momentum", [&](const Value& old) { return sgd.momentum * old + direction; });
      direction = sgd.nesterov ? direction + sgd.momentum * velocity : velocity;
    }
    return now - narrowed(rate) * direction;
  }

  Value operator()(const Adam& adam) const {
    return now - adam_step(adam, decayed(adam.weight_decay));
  }
  Value operator()(const AdamW& adam) const {
    return shrunk(adam.weight_decay) - adam_step(adam, gradient);
  }

  // Newton and Schulz's iteration, with the coefficients of Jordan et al. (2024).
  Value operator()(const Muon& muon) const {
    require(now.rank() >= 2 && now.size() > 0,
            "Muon: \"" + name + "\" is " + to_string(now.shape()) + ", and so no matrix");
    const auto blend = [&](const Value& old) {
      return muon.momentum * old + (1 - muon.momentum) * gradient;
    };
    const Value average = carry("momentum", blend);
    Value x = reshape(muon.nesterov ? blend(average) : average, {now.extent(0), -1});
    const double aspect = static_cast<double>(x.extent(0)) / static_cast<double>(x.extent(1));
    if (aspect > 1) x = transpose(x);
    x = x / maximum(sqrt(sum(x * x)), 1e-7);
    for (int i = 0; i < muon.iterations; ++i) {
      const Value gram = matmul(x, transpose(x));
      x = 3.4445 * x + matmul(-4.7750 * gram + 2.0315 * matmul(gram, gram), x);
    }
    if (aspect > 1) x = transpose(x);
    return shrunk(muon.weight_decay) -
           narrowed(rate * std::sqrt(std::max(aspect, 1.0))) * reshape(x, now.shape());
  }

  Value adam_step(const auto& adam, const Value& g) const {
    require(adam.beta1 >= 0 && adam.beta1 < 1 && adam.beta2 >= 0 && adam.beta2 < 1,
            "Adam: each beta must be from 0 up to, but not, 1");
    const Value first =
        carry("mean", [&](const Value& old) { return adam.beta1 * old + (1 - adam.beta1) * g; });
    const Value second = carry(
        "square", [&](const Value& old) { return adam.beta2 * old + (1 - adam.beta2) * (g * g); });
    const Value size = narrowed(rate / (1 - power(adam.beta1, count)));
    return size *
           (first / (sqrt(second) / narrowed(sqrt(1 - power(adam.beta2, count))) + adam.epsilon));
  }

  // Moves a moment on, and gives its next value.
  Value carry(const char* what, const std::function<Value(const Value&)>& next) const {
    Value& moment = state.moments.at(what)[index];
    return moment = next(moment);
  }

  Value narrowed(const Value& scalar) const { return cast(scalar, now.dtype()); }
  Value decayed(double decay) const { return decay == 0 ? gradient : gradient + decay * now; }
  Value shrunk(double decay) const { return decay == 0 ? now : now * narrowed(1 - rate * decay); }

  OptimizerState& state;
  std::size_t index;
  Value rate;
  Value count;  // Of the steps, with this one. Both are f64, in which 1 - 0.999^1 keeps its digits.
  std::string name;
  Value now;
  Value gradient;
};

}  // namespace

Rate piecewise(double first, const std::map<std::int64_t, double>& later) {
  return Rate([=](const Value& step) {
    Value rate = Rate(first).at(step);
    for (const auto& [from, value] : later) rate = where(step >= from, value, rate);
    return rate;
  });
}

Rate warmup_cosine(double peak, std::int64_t warmup, std::int64_t total, double last) {
  require(warmup >= 0 && total > warmup,
          "warmup_cosine: the warmup must be from 0 up to, but not, the total");
  return Rate([=](const Value& step) {
    const Value fallen = minimum((step - warmup) / (total - warmup), 1);
    return where(step < warmup, peak * (step + 1) / std::max<std::int64_t>(warmup, 1),
                 last + (peak - last) * 0.5 * (1 + cos(std::numbers::pi * fallen)));
  });
}

std::vector<std::string> moments_of(const Optimizer& optimizer) {
  if (const auto* sgd = std::get_if<Sgd>(&optimizer); sgd != nullptr && sgd->momentum == 0)
    return {};
  if (std::holds_alternative<Sgd>(optimizer) || std::holds_alternative<Muon>(optimizer))
    return {"momentum"};
  return {"mean", "square"};
}

std::vector<Value> advance(const Optimizer& optimizer, OptimizerState& state,
                           const std::vector<Value>& parameters,
                           const std::vector<Value>& gradients) {
  require(parameters.size() == gradients.size(),
          "an optimizer needs one gradient for each parameter");
  for (const std::string& moment : moments_of(optimizer)) {
    require(state.moments[moment].size() == parameters.size(),
            "an optimizer needs the moment \"" + moment + "\" of each parameter");
  }
  const Value number = cast(state.step, DType::f64);
  const Value rate = std::visit([&](const auto& each) { return each.rate.at(number); }, optimizer);
  const Value count = number + 1;
  state.step = state.step + 1;
  std::vector<Value> moved;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Value& parameter = parameters[i];
    const std::string name =
        parameter.name().empty() ? "parameter " + std::to_string(i) : parameter.name();
    require(gradients[i].shape() == parameter.shape(),
            "an optimizer: \"" + name + "\" is " + to_string(parameter.shape()) +
                ", but its gradient is " + to_string(gradients[i].shape()));
    const Value now = widened(parameter);
    const Stepper stepper{state, i, rate, count, name, now, cast(gradients[i], now.dtype())};
    moved.push_back(cast(std::visit(stepper, optimizer), parameter.dtype()));
  }
  return moved;
}

std::vector<Update> step(const Scope& scope, const Optimizer& optimizer,
                         const std::vector<Value>& parameters,
                         const std::vector<Value>& gradients) {
  OptimizerState before{scope.state("step", std::int64_t{0})};
  std::vector<Value> own;
  for (const Value& each : parameters) {
    const Value& parameter = own.emplace_back(scope.tape().recall(each));
    for (const std::string& moment : moments_of(optimizer)) {
      before.moments[moment].push_back(
          (scope / parameter.name()).zeros(moment, widened(parameter).dtype(), parameter.shape()));
    }
  }
  OptimizerState after = before;
  const std::vector<Value> moved = advance(optimizer, after, own, gradients);
  std::vector<Update> updates{{before.step, after.step}};
  for (std::size_t i = 0; i < own.size(); ++i) {
    for (const auto& [moment, values] : before.moments)
      updates.push_back({values[i], after.moments[moment][i]});
    updates.push_back({own[i], moved[i]});
  }
  return updates;
}

std::vector<Value> clip_by_norm(const std::vector<Value>& gradients, double max_norm) {
  require(max_norm > 0, "clip_by_norm: the norm must be positive");
  std::vector<Value> clipped;
  std::vector<Value> squares;
  for (const Value& gradient : gradients) {
    const Value& wide = clipped.emplace_back(widened(gradient));
    squares.push_back(cast(sum(wide * wide), DType::f64));
  }
  if (clipped.empty()) return clipped;
  const Value scale = minimum(max_norm / (sqrt(sum(stack(squares))) + 1e-6), 1);
  for (std::size_t i = 0; i < clipped.size(); ++i) {
    clipped[i] = cast(clipped[i] * cast(scale, clipped[i].dtype()), gradients[i].dtype());
  }
  return clipped;
}

}  // namespace outlive::nn
