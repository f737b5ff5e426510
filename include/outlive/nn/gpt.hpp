#pragma once

/// \file
/// This header has a whole transformer.

#include <outlive/nn/layers.hpp>

namespace outlive::nn {

/// These are the sizes of a `Gpt`.
struct GptOptions {
  std::int64_t vocabulary = 0;
  std::int64_t context = 0;  ///< The most tokens.
  std::int64_t layers = 0;
  std::int64_t width = 0;
  std::int64_t heads = 1;
  /// The dtype of the products, if not the scope's. Weights, norms and the sum of the blocks
  /// keep the scope's.
  std::optional<DType> compute{};
  /// For `Pass::Mode::decoding`: the batch. Setting each state named "position" to 0 empties it.
  std::optional<std::int64_t> cache{};
};

/// A Gpt is the transformer of GPT-2: learned positions, pre-norm blocks of causal attention and a
/// tanh-GELU layer four times as wide, and an output that shares the tokens' embedding.
class OUTLIVE_API Gpt {
 public:
  /// Makes its parameters in `scope`.
  Gpt(const Scope& scope, const GptOptions& options);

  /// Returns the logits [batch, tokens, vocabulary] of integers [batch, tokens].
  Value operator()(const Value& tokens, Pass& pass) const { return logits(features(tokens, pass)); }

  /// Runs the first half, which gives [batch, tokens, width].
  Value features(const Value& tokens, Pass& pass) const;

  /// Runs the second half, which takes those features to the logits.
  Value logits(const Value& features) const;

 private:
  struct Block {
    LayerNorm attention_norm;
    MultiHeadAttention attention;
    LayerNorm mlp_norm;
    Linear up;
    Linear down;
  };

  GptOptions options_;
  DType compute_;
  Embedding tokens_;
  Embedding positions_;
  std::vector<Block> blocks_;
  LayerNorm norm_;
  Value position_;
};

}  // namespace outlive::nn
