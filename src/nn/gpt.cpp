#include <outlive/nn/gpt.hpp>

#include "nn/support.hpp"

namespace outlive::nn {
namespace {

GptOptions checked(const GptOptions& options) {
  require(options.vocabulary > 0 && options.context > 0 && options.width > 0 && options.layers >= 0,
          "Gpt: the vocabulary, the context and the width must be positive, and the layers not "
          "negative");
  return options;
}

}  // namespace

Gpt::Gpt(const Scope& scope, const GptOptions& options)
    : options_(checked(options)),
      compute_(options.compute.value_or(scope.dtype())),
      tokens_(scope / "tokens", options.vocabulary, options.width, normal(0, 0.02)),
      positions_(scope / "positions", options.context, options.width, normal(0, 0.02)),
      norm_(scope / "norm", options.width) {
  MultiHeadAttentionOptions attention{.heads = options.heads, .causal = true};
  if (options.cache) {
    attention.cache = Shape{*options.cache, options.context};
    position_ = scope.state("position", std::int64_t{0});
  }
  const std::int64_t width = options.width;
  for (std::int64_t layer = 0; layer < options.layers; ++layer) {
    const Scope block = scope / ("block" + std::to_string(layer));
    blocks_.push_back({LayerNorm(block / "attention_norm", width),
                       MultiHeadAttention(block / "attention", width, attention),
                       LayerNorm(block / "mlp_norm", width), Linear(block / "up", width, 4 * width),
                       Linear(block / "down", 4 * width, width)});
  }
}

Value Gpt::features(const Value& tokens, Pass& pass) const {
  require(tokens.rank() == 2 && tokens.extents()[1].most() <= options_.context,
          "Gpt: " + to_string(tokens.extents()) + " is not [batch, up to " +
              std::to_string(options_.context) + " tokens]");
  const Extent count = tokens.extents()[1];
  Value x = tokens_(tokens);
  if (pass.mode() == Pass::Mode::decoding) {
    require(options_.cache.has_value(), "Gpt: decoding needs the option `cache`");
    const Value start = pass.read(position_);
    pass.write(position_, start + value_of(x, count));
    x = x + dynamic_slice(positions_.weight, 0, start, count);
  } else {
    x = x + slice(positions_.weight, 0, 0, count);
  }
  for (const Block& block : blocks_) {
    x = x + cast(block.attention(cast(block.attention_norm(x), compute_), pass), x.dtype());
    x = x + cast(block.down(gelu_tanh(block.up(cast(block.mlp_norm(x), compute_)))), x.dtype());
  }
  return norm_(x);
}

Value Gpt::logits(const Value& features) const {
  return matmul(cast(features, compute_), transpose(cast(tokens_.weight, compute_)));
}

}  // namespace outlive::nn
