#include <outlive/nn/layers.hpp>

#include "nn/support.hpp"

namespace outlive::nn {
namespace {

std::int64_t key_heads_of(const MultiHeadAttentionOptions& options) {
  return options.key_heads.value_or(options.heads);
}

std::int64_t features_of(std::int64_t width, const MultiHeadAttentionOptions& options) {
  require(options.heads > 0 && width % options.heads == 0 && key_heads_of(options) > 0 &&
              options.heads % key_heads_of(options) == 0,
          "MultiHeadAttention: the heads must divide the width, and the key heads the heads");
  require(!options.rope_base || width / options.heads % 2 == 0,
          "MultiHeadAttention: RoPE needs an even number of features in each head");
  require(!options.cache || options.cache->size() == 2,
          "MultiHeadAttention: the cache is [batch, most tokens]");
  return width / options.heads;
}

// Of [batch, heads, tokens, features]. The angles are f64, since a position may be large.
Value rotated(const Value& x, const Value& positions, double base) {
  const std::int64_t half = x.extent(-1) / 2;
  const Value frequencies = power(base, cast(arange(x, half), DType::f64) / -half);
  const Value angles =
      reshape(cast(positions, DType::f64), {positions.extents()[0], 1}) * frequencies;
  const Value wide = widened(x);
  const Value cosine = cast(cos(angles), wide.dtype());
  const Value sine = cast(sin(angles), wide.dtype());
  const Value first = slice(wide, -1, 0, half);
  const Value second = slice(wide, -1, half, 2 * half);
  return cast(concatenate({first * cosine - second * sine, second * cosine + first * sine}, -1),
              x.dtype());
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(const Scope& scope, Index width,
                                       const MultiHeadAttentionOptions& options)
    : options_(options),
      features_(features_of(width, options)),
      query_(scope / "query", width, width, {.bias = options.bias}),
      key_(scope / "key", width, key_heads_of(options) * features_, {.bias = options.bias}),
      value_(scope / "value", width, key_heads_of(options) * features_, {.bias = options.bias}),
      output_(scope / "output", width, width, {.bias = options.bias}) {
  if (!options.cache) return;
  const Shape cache{(*options.cache)[0], key_heads_of(options), (*options.cache)[1], features_};
  keys_ = scope.zeros("keys", scope.dtype(), cache);
  values_ = scope.zeros("values", scope.dtype(), cache);
  position_ = scope.state("position", std::int64_t{0});
}

Value MultiHeadAttention::operator()(const Value& x, Pass& pass) const {
  const bool decoding = pass.mode() == Pass::Mode::decoding;
  require(x.rank() == 3,
          "MultiHeadAttention: " + to_string(x.extents()) + " is not [batch, tokens, width]");
  require(!decoding || options_.cache, "MultiHeadAttention: decoding needs the option `cache`");
  const Extent batch = x.extents()[0];
  const Extent tokens = x.extents()[1];
  const auto in_heads = [&](const Linear& projection) {
    return permute(
        reshape(projection(x), {batch, tokens, projection.weight.extent(0) / features_, features_}),
        {0, 2, 1, 3});
  };
  Value q = in_heads(query_);
  Value k = in_heads(key_);
  Value v = in_heads(value_);
  const Value positions = decoding ? pass.read(position_) + arange(x, tokens) : arange(x, tokens);
  if (options_.rope_base) {
    q = rotated(q, positions, *options_.rope_base);
    k = rotated(k, positions, *options_.rope_base);
  }

  AttentionOptions how{.causal = options_.causal};
  if (decoding) {
    const Value start = pass.read(position_);
    k = dynamic_update(pass.read(keys_), 2, start, k);
    v = dynamic_update(pass.read(values_), 2, start, v);
    pass.write(keys_, k);
    pass.write(values_, v);
    pass.write(position_, start + value_of(x, tokens));
    how.corner = Corner::bottom_right;
    how.key_lengths = broadcast(start + value_of(x, tokens), {batch});
  }
  return output_(reshape(permute(attention(q, k, v, how), {0, 2, 1, 3}), x.extents()));
}

}  // namespace outlive::nn
