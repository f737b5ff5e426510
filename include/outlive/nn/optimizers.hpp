#pragma once

// An optimizer's step is recorded like anything else, so that a whole training step is one Entry.
// Its state is f32, or f64 beside f64. The formulas are PyTorch's.

#include <map>
#include <variant>

#include <outlive/nn/scope.hpp>

namespace outlive::nn {

/// A learning rate: a number, or a function of the step, which counts from 0. Both are f64 with no
/// axes.
struct Rate {
  Rate(double fixed)
      : at([fixed](const Value& step) { return filled(step, DType::f64, {}, fixed); }) {}
  explicit Rate(std::function<Value(const Value&)> schedule) : at(std::move(schedule)) {}

  std::function<Value(const Value&)> at;
};

/// `first`, and then each of `later` from its step on.
OUTLIVE_API Rate piecewise(double first, const std::map<std::int64_t, double>& later);

/// Rises evenly over `warmup` steps, and then falls along a cosine to `last` at the step `total`.
OUTLIVE_API Rate warmup_cosine(double peak, std::int64_t warmup, std::int64_t total,
                               double last = 0);

struct Sgd {
  Rate rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
};

struct Adam {
  Rate rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;  ///< Added to the gradient.
};

struct AdamW {
  Rate rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;  ///< Taken off the parameter.
};

/// Momentum that is made nearly orthogonal. It takes parameters of two or more axes, as matrices
/// with the first axis for rows; give the others to another optimizer, in another Scope.
struct Muon {
  Rate rate = 1e-3;
  double momentum = 0.95;
  bool nesterov = true;
  double weight_decay = 0.1;
  int iterations = 5;
};

using Optimizer = std::variant<Sgd, Adam, AdamW, Muon>;

/// What an optimizer carries from step to step.
struct OptimizerState {
  Value step{};                                         ///< An i64: how many it has taken.
  std::map<std::string, std::vector<Value>> moments{};  ///< Each with a Value for each parameter.
};

/// The names of its moments. Each starts as zeros, of f32 or beside f64 of f64.
OUTLIVE_API std::vector<std::string> moments_of(const Optimizer& optimizer);

/// One step as a pure function, of any Values. It gives the next parameters, and moves `state` on.
OUTLIVE_API std::vector<Value> advance(const Optimizer& optimizer, OptimizerState& state,
                                       const std::vector<Value>& parameters,
                                       const std::vector<Value>& gradients);

/// The updates of `parameters`, and of the optimizer's state and "step", which are named in
/// `scope`.
OUTLIVE_API std::vector<Update> step(const Scope& scope, const Optimizer& optimizer,
                                     const std::vector<Value>& parameters,
                                     const std::vector<Value>& gradients);

struct MinimizeOptions {
  /// Each step adds its gradients to a sum, and only each so many-th moves the parameters, by their
  /// mean. The state "optimizer.batches" then counts the steps, and "optimizer.step" the moves.
  std::int64_t accumulate = 1;

  /// The parameters with these names, or within these scopes, stay as they are. They have no
  /// moments and no decay.
  std::vector<std::string> frozen{};

  /// `minimize_in_halves` divides the gradients into buckets of at least this size, but for the
  /// last. A Trainer averages each bucket while the backward pass computes the later ones.
  std::optional<std::int64_t> bucket_bytes{};
};

/// That step for all parameters of the tape, down the gradient of `loss`, in the scope "optimizer".
OUTLIVE_API std::vector<Update> minimize(Tape& tape, const Value& loss, const Optimizer& optimizer,
                                         std::optional<double> max_norm = {},
                                         const MinimizeOptions& options = {});

/// A step in two halves, between which ranks average their gradients.
struct SplitStep {
  /// It has a flat output for each bucket of gradients, in the order of the backward pass.
  /// The last output ends in the loss. Without `bucket_bytes`, that is the only one.
  Entry gradients;

  Entry update;  ///< It takes the buckets as its inputs, makes the step, and gives the loss.
};

/// As `minimize`. The updates of a Pass belong among those of `gradients`.
OUTLIVE_API SplitStep minimize_in_halves(Tape& tape, const Value& loss, const Optimizer& optimizer,
                                         std::optional<double> max_norm = {},
                                         const MinimizeOptions& options = {});

/// Scales all gradients alike, so that their joint norm is at most `max_norm`.
OUTLIVE_API std::vector<Value> clip_by_norm(const std::vector<Value>& gradients, double max_norm);

}  // namespace outlive::nn
