#pragma once

/// \file
/// An optimizer's step is recorded like anything else, so that a whole training step is one Entry.
/// Its state is f32, or f64 beside f64. The formulas are PyTorch's.
///
/// The state is named as in "optimizer.in.weight.mean" and "optimizer.step". A 16-bit parameter is
/// rounded after each step, so where steps are small, keep parameters in f32 and `cast` them.

#include <map>
#include <variant>

#include <outlive/nn/scope.hpp>

namespace outlive::nn {

/// A Rate is a learning rate: a number, or a function of the step, which counts from 0. Both are
/// f64 with no axes.
struct Rate {
  /// Makes a rate that never changes.
  Rate(double fixed)
      : at([fixed](const Value& step) { return filled(step, DType::f64, {}, fixed); }) {}

  /// Makes a rate from any function of the step.
  explicit Rate(std::function<Value(const Value&)> schedule) : at(std::move(schedule)) {}

  std::function<Value(const Value&)> at;
};

/// Returns a rate that is `first`, and then each of `later` from its step on.
OUTLIVE_API Rate piecewise(double first, const std::map<std::int64_t, double>& later);

/// Returns a rate that rises evenly over `warmup` steps, and then falls along a cosine to `last` at
/// the step `total`.
OUTLIVE_API Rate warmup_cosine(double peak, std::int64_t warmup, std::int64_t total,
                               double last = 0);

/// This is stochastic gradient descent, with optional momentum.
struct Sgd {
  Rate rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
};

/// This is Adam, whose weight decay is added to the gradient.
struct Adam {
  Rate rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;  ///< Added to the gradient.
};

/// This is Adam with a weight decay that is taken off the parameter.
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

/// This holds any of the optimizers.
using Optimizer = std::variant<Sgd, Adam, AdamW, Muon>;

/// This is what an optimizer carries from step to step.
struct OptimizerState {
  Value step{};                                         ///< An i64: how many it has taken.
  std::map<std::string, std::vector<Value>> moments{};  ///< Each with a Value for each parameter.
};

/// Returns the names of an optimizer's moments. Each starts as zeros, of f32, or of f64 beside f64.
OUTLIVE_API std::vector<std::string> moments_of(const Optimizer& optimizer);

/// Records one step as a pure function of any Values. It returns the next parameters, and moves
/// `state` on.
OUTLIVE_API std::vector<Value> advance(const Optimizer& optimizer, OptimizerState& state,
                                       const std::vector<Value>& parameters,
                                       const std::vector<Value>& gradients);

/// Records one step of chosen parameters. It returns their updates, and those of the optimizer's
/// state and its "step", which are named in `scope`.
OUTLIVE_API std::vector<Update> step(const Scope& scope, const Optimizer& optimizer,
                                     const std::vector<Value>& parameters,
                                     const std::vector<Value>& gradients);

/// These options say how often the parameters move, and which of them do.
struct MinimizeOptions {
  /// Each step adds its gradients to a sum, and only one step in so many moves the parameters, by
  /// their mean. The state "optimizer.batches" then counts the steps, and "optimizer.step" counts
  /// the moves, which a rate's schedule follows.
  std::int64_t accumulate = 1;

  /// The parameters with these names, or within these scopes, stay as they are. They have no
  /// moments and no decay.
  std::vector<std::string> frozen{};

  /// `minimize_in_halves` divides the gradients into buckets of at least this size, but for the
  /// last. A Trainer averages each bucket while the backward pass computes the later ones.
  std::optional<std::int64_t> bucket_bytes{};
};

/// Records the gradient of `loss` and one step of all the tape's parameters, in the scope
/// "optimizer", and returns the updates. With `max_norm`, the gradients first pass through
/// `clip_by_norm`.
OUTLIVE_API std::vector<Update> minimize(Tape& tape, const Value& loss, const Optimizer& optimizer,
                                         std::optional<double> max_norm = {},
                                         const MinimizeOptions& options = {});

/// A SplitStep is a step in two halves, between which ranks average their gradients.
struct SplitStep {
  /// It has a flat output for each bucket of gradients, in the order of the backward pass.
  /// The last output ends in the loss. Without `bucket_bytes`, that is the only one.
  Entry gradients;

  Entry update;  ///< It takes the buckets as its inputs, makes the step, and gives the loss.
};

/// Records what `minimize` does, in two halves. The updates of a Pass belong among those of
/// `gradients`.
OUTLIVE_API SplitStep minimize_in_halves(Tape& tape, const Value& loss, const Optimizer& optimizer,
                                         std::optional<double> max_norm = {},
                                         const MinimizeOptions& options = {});

/// Scales all gradients alike, so that their joint norm is at most `max_norm`.
OUTLIVE_API std::vector<Value> clip_by_norm(const std::vector<Value>& gradients, double max_norm);

}  // namespace outlive::nn
