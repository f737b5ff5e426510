#pragma once

// Layers and losses, with PyTorch's layouts, defaults and results. A layer is the Values of its
// parameters, and calling it records its work. Linear and Conv2d round f32 parameters to the
// dtype of a 16-bit input, which is how precisions are mixed. Copies of a layer share its
// parameters, and it is used by the thread that uses its tape.

#include <concepts>

#include <outlive/nn/scope.hpp>

namespace outlive::nn {

struct LinearOptions {
  bool bias = true;

  /// Of the weight. By default both are uniform within 1 / sqrt(inputs).
  Initializer initializer{};
};

struct OUTLIVE_API Linear {
  Linear(const Scope& scope, Index inputs, Index outputs, const LinearOptions& options = {});

  /// Of [..., inputs].
  Value operator()(const Value& x) const;

  Value weight;  ///< [outputs, inputs]
  std::optional<Value> bias;
};

struct OUTLIVE_API Embedding {
  Embedding(const Scope& scope, Index count, Index width,
            const Initializer& initializer = normal(0, 1));

  Value operator()(const Value& indices) const { return gather(weight, indices); }

  Value weight;
};

struct Conv2dOptions {
  Sliding sliding{};
  std::int64_t groups = 1;
  bool bias = true;
  Initializer initializer{};
};

struct OUTLIVE_API Conv2d {
  /// `window` has one extent or two.
  Conv2d(const Scope& scope, Index inputs, Index outputs, const Shape& window,
         const Conv2dOptions& options = {});

  /// Of [batch, inputs, height, width].
  Value operator()(const Value& x) const;

  Value weight;
  std::optional<Value> bias;
  Sliding sliding;
  std::int64_t groups;
};

struct MaxPool {
  Value operator()(const Value& x) const { return max_pool(x, window, sliding); }

  Shape window{};
  Sliding sliding{};
};

struct AveragePool {
  Value operator()(const Value& x) const { return average_pool(x, window, sliding); }

  Shape window{};
  Sliding sliding{};
};

/// Of [batch, channels, ...]. In training it uses the batch's statistics, and updates the running
/// ones.
struct OUTLIVE_API BatchNorm {
  BatchNorm(const Scope& scope, Index channels);

  Value operator()(const Value& x, Pass& pass) const;

  Value weight;
  Value bias;
  Value running_mean;
  Value running_variance;
  double epsilon = 1e-5;
  double momentum = 0.1;
};

// These two are over the last axis.

struct OUTLIVE_API LayerNorm {
  LayerNorm(const Scope& scope, Index width);

  Value operator()(const Value& x) const;

  Value weight;
  Value bias;
  double epsilon = 1e-5;
};

struct OUTLIVE_API RmsNorm {
  RmsNorm(const Scope& scope, Index width);

  Value operator()(const Value& x) const;

  Value weight;
  double epsilon = 1e-5;
};

/// In training, each call draws a new mask and moves `key` on.
struct OUTLIVE_API Dropout {
  Dropout(const Scope& scope, double chance);

  Value operator()(const Value& x, Pass& pass) const;

  Value key;
  double probability;
};

struct MultiHeadAttentionOptions {
  std::int64_t heads = 1;
  std::optional<std::int64_t> key_heads{};  ///< Fewer than `heads` makes groups.
  bool causal = false;
  bool bias = true;

  /// Turns feature i of each head with feature i + features / 2, by the token's position.
  std::optional<double> rope_base{};

  /// For `Pass::Mode::decoding`: [batch, most tokens]. Setting the state "position" to 0 empties
  /// it.
  std::optional<Shape> cache{};
};

/// Self-attention over [batch, tokens, width].
class OUTLIVE_API MultiHeadAttention {
 public:
  MultiHeadAttention(const Scope& scope, Index width, const MultiHeadAttentionOptions& options);

  Value operator()(const Value& x, Pass& pass) const;

 private:
  MultiHeadAttentionOptions options_;
  std::int64_t features_;
  Linear query_;
  Linear key_;
  Linear value_;
  Linear output_;
  Value keys_;
  Value values_;
  Value position_;
};

/// Any of the above, or any function of a Value, with or without a Pass.
class Layer {
 public:
  template <std::invocable<const Value&, Pass&> Function>
    requires(!std::same_as<Function, Layer>)
  Layer(Function function) : function_(std::move(function)) {}
  template <std::invocable<const Value&> Function>
  Layer(Function function)
      : function_([function = std::move(function)](const Value& x, Pass& /*pass*/) {
          return function(x);
        }) {}

  Value operator()(const Value& x, Pass& pass) const { return function_(x, pass); }

 private:
  std::function<Value(const Value&, Pass&)> function_;
};

struct Sequential {
  Value operator()(Value x, Pass& pass) const {
    for (const Layer& layer : layers) x = layer(x, pass);
    return x;
  }

  std::vector<Layer> layers{};
};

// Means over all targets, in f32 or wider.

/// Of logits [..., classes] and integer targets [...].
OUTLIVE_API Value cross_entropy(const Value& logits, const Value& targets);
OUTLIVE_API Value squared_error(const Value& predictions, const Value& targets);

}  // namespace outlive::nn
