#pragma once

/// \file
/// These layers and losses have PyTorch's layouts, defaults and results, and are written on the
/// public operations. A layer is the Values of its parameters, and calling it records its work.
/// Linear and Conv2d round f32 parameters to the dtype of a 16-bit input, which is how precisions
/// are mixed. Norms compute in f32 or wider. Copies of a layer share its parameters, and it is used
/// by the thread that uses its tape.

#include <concepts>

#include <outlive/nn/scope.hpp>

namespace outlive::nn {

/// These are the options of a `Linear`.
struct LinearOptions {
  bool bias = true;

  /// Of the weight. By default both are uniform within 1 / sqrt(inputs).
  Initializer initializer{};
};

/// This layer multiplies by a weight, and adds a bias.
struct OUTLIVE_API Linear {
  /// Makes its parameters in `scope`.
  Linear(const Scope& scope, Index inputs, Index outputs, const LinearOptions& options = {});

  /// Takes [..., inputs] to [..., outputs].
  Value operator()(const Value& x) const;

  Value weight;  ///< [outputs, inputs]
  std::optional<Value> bias;
};

/// This layer looks up a row of `width` numbers for each of `count` indices.
struct OUTLIVE_API Embedding {
  /// Makes its weight in `scope`.
  Embedding(const Scope& scope, Index count, Index width,
            const Initializer& initializer = normal(0, 1));

  /// Returns the row of each index.
  Value operator()(const Value& indices) const { return gather(weight, indices); }

  Value weight;
};

/// These are the options of a `Conv2d`.
struct Conv2dOptions {
  Sliding sliding{};
  std::int64_t groups = 1;
  bool bias = true;
  Initializer initializer{};
};

/// This layer convolves images.
struct OUTLIVE_API Conv2d {
  /// Makes its parameters in `scope`. `window` has one extent or two.
  Conv2d(const Scope& scope, Index inputs, Index outputs, const Shape& window,
         const Conv2dOptions& options = {});

  /// Convolves [batch, inputs, height, width].
  Value operator()(const Value& x) const;

  Value weight;
  std::optional<Value> bias;
  Sliding sliding;
  std::int64_t groups;
};

/// This layer pools by the maximum.
struct MaxPool {
  /// Returns the greatest element of each window.
  Value operator()(const Value& x) const { return max_pool(x, window, sliding); }

  Shape window{};
  Sliding sliding{};
};

/// This layer pools by the mean.
struct AveragePool {
  /// Returns the mean of each window.
  Value operator()(const Value& x) const { return average_pool(x, window, sliding); }

  Shape window{};
  Sliding sliding{};
};

/// This layer normalizes each channel of [batch, channels, ...]. In training it uses the batch's
/// statistics, and updates the states `running_mean` and `running_var`. Otherwise it uses those.
struct OUTLIVE_API BatchNorm {
  /// Makes its parameters and states in `scope`.
  BatchNorm(const Scope& scope, Index channels);

  /// Normalizes x, and notes the new running statistics in `pass`.
  Value operator()(const Value& x, Pass& pass) const;

  Value weight;
  Value bias;
  Value running_mean;
  Value running_variance;
  double epsilon = 1e-5;
  double momentum = 0.1;
};

/// This layer normalizes over the last axis.
struct OUTLIVE_API LayerNorm {
  /// Makes its parameters in `scope`.
  LayerNorm(const Scope& scope, Index width);

  /// Normalizes x.
  Value operator()(const Value& x) const;

  Value weight;
  Value bias;
  double epsilon = 1e-5;
};

/// This layer divides by the root mean square over the last axis, and scales by a weight.
struct OUTLIVE_API RmsNorm {
  /// Makes its weight in `scope`.
  RmsNorm(const Scope& scope, Index width);

  /// Normalizes x.
  Value operator()(const Value& x) const;

  Value weight;
  double epsilon = 1e-5;
};

/// This layer zeroes elements at random, and scales up the others.
struct OUTLIVE_API Dropout {
  /// Makes its random key in `scope`.
  Dropout(const Scope& scope, double chance);

  /// In training, it draws a new mask and moves `key` on. Otherwise it returns x.
  Value operator()(const Value& x, Pass& pass) const;

  Value key;
  double probability;
};

/// These are the options of a `MultiHeadAttention`.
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

/// This layer is self-attention over [batch, tokens, width].
class OUTLIVE_API MultiHeadAttention {
 public:
  /// Makes its parameters, and its cache if it has one, in `scope`.
  MultiHeadAttention(const Scope& scope, Index width, const MultiHeadAttentionOptions& options);

  /// Attends over x. In `decoding` it adds its tokens to the cache at the state "position", so
  /// prefill and decode are two entries of one network. A full cache fails the run.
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

/// A Layer holds any layer, or any function of a Value, with or without a Pass.
class Layer {
 public:
  /// Takes a function of a Value and a Pass.
  template <std::invocable<const Value&, Pass&> Function>
    requires(!std::same_as<Function, Layer>)
  Layer(Function function) : function_(std::move(function)) {}

  /// Takes a function of a Value alone.
  template <std::invocable<const Value&> Function>
  Layer(Function function)
      : function_([function = std::move(function)](const Value& x, Pass& /*pass*/) {
          return function(x);
        }) {}

  /// Calls the function.
  Value operator()(const Value& x, Pass& pass) const { return function_(x, pass); }

 private:
  std::function<Value(const Value&, Pass&)> function_;
};

/// This applies layers one after another.
struct Sequential {
  /// Returns the result of the last layer.
  Value operator()(Value x, Pass& pass) const {
    for (const Layer& layer : layers) x = layer(x, pass);
    return x;
  }

  std::vector<Layer> layers{};
};

/// Returns the mean cross-entropy of logits [..., classes] and integer targets [...], in f32 or
/// wider.
OUTLIVE_API Value cross_entropy(const Value& logits, const Value& targets);

/// Returns the mean of the squared differences, in f32 or wider.
OUTLIVE_API Value squared_error(const Value& predictions, const Value& targets);

}  // namespace outlive::nn
