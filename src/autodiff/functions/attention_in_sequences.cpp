// Lengths, windows and corners become a mask, and packed or paged sequences are laid out as a
// batch. Each sequence then starts at position 0, so its bits do not depend on its neighbours.

#include "autodiff/functions/attention.hpp"
#include "autodiff/functions/composing.hpp"

namespace outlive::detail {
namespace {

// Sequences that lie one after another in [heads, tokens, features].
struct Packing {
  Packing(const Value& starts, Extent all)
      : tokens(std::move(all)),
        sequences(length_of(starts, 0) - 1),
        begins(slice(starts, 0, 0, sequences)),
        lengths(slice(starts, 0, 1, sequences + 1) - begins) {}

  // To [sequences, heads, tokens, features], with zeros for padding; and back. Each is the
  // derivative of the other, so that no sum changes the sign of a zero.
  Value unpack(const Value& x) const {
    const Value places = reshape(begins, {sequences, 1}) + arange(x, tokens);
    const Value batch = permute(gather(x, inside(places, tokens), 1), {1, 0, 2, 3});
    const Value exists =
        reshape(arange(x, tokens), {tokens, 1}) < reshape(lengths, {sequences, 1, 1, 1});
    return with_derivative(
        where(exists, batch, 0), {x, begins, lengths},
        [](const Pullback& pullback) { return Packing(pullback).pack(pullback.cotangent); });
  }

  Value pack(const Value& x) const {
    const Value token = arange(x, tokens);
    const Value ended = reshape(begins + lengths, {sequences, 1}) <= token;
    const Value sequence = sum(cast(ended, DType::i64), 0);
    const Value own = inside(sequence, sequences);
    const Value places = own * number_beside(token, tokens) + token - gather(begins, own);
    const Value rows =
        reshape(permute(x, {1, 0, 2, 3}), {length_of(x, 1), sequences * tokens, length_of(x, 3)});
    const Value packed = gather(rows, inside(places, sequences * tokens), 1);
    return with_derivative(
        where(reshape(equal(sequence, own), {tokens, 1}), packed, 0), {x, begins, lengths},
        [](const Pullback& pullback) { return Packing(pullback).unpack(pullback.cotangent); });
  }

  Extent tokens;
  Extent sequences;
  Value begins;
  Value lengths;

 private:
  explicit Packing(const Pullback& pullback)
      : tokens(length_of(pullback.cotangent, -2)),
        sequences(length_of(pullback.inputs[1], 0)),
        begins(pullback.inputs[1]),
        lengths(pullback.inputs[2]) {}

  static Value inside(const Value& places, const Extent& extent) {
    return minimum(maximum(places, 0), number_beside(places, extent - 1));
  }
};

// From [pages, heads, tokens of a page, features] to [sequences..., heads, tokens, features].
Value unpaged(const Value& x, const Value& pages) {
  const Extents batch = leading(pages.extents(), 1);
  const Value all = gather(x, reshape(pages, {count_of(batch), length_of(pages, -1)}));
  return reshape(
      permute(all, {0, 2, 1, 3, 4}),
      followed(batch, {length_of(x, 1), length_of(pages, -1) * length_of(x, 2), length_of(x, 3)}));
}

Value in_a_batch(const Value& q, const Value& k, const Value& v, const AttentionOptions& options) {
  const auto against_scores = [&](const std::optional<Value>& lengths, const Value& x) {
    return lengths ? reshape(*lengths, followed(lengths->extents(), {1, 1, 1}))
                   : value_of(x, length_of(x, -2));
  };
  const Value queries = against_scores(options.query_lengths, q);
  const Value keys = against_scores(options.key_lengths, k);
  const Value query = reshape(arange(q, length_of(q, -2)), {length_of(q, -2), 1});
  const Value key = arange(k, length_of(k, -2));
  const bool from_end = options.corner == Corner::bottom_right;
  const Value position = from_end ? query + (keys - queries) : query;

  Value seen = key < keys;
  if (options.query_lengths) seen = seen & (query < queries);
  if (options.causal && from_end) seen = seen & (key <= position);
  if (options.window) seen = seen & (abs(key - position) < *options.window);
  if (const auto& mask = options.mask) {
    seen = mask->dtype() == DType::boolean ? seen & *mask
                                           : where(seen, *mask, -math::infinity<double>());
  }
  const Value result = attention(
      q, k, v, {.causal = options.causal && !from_end, .mask = seen, .scale = options.scale});
  // This keeps the cotangents of the padding out.
  return options.query_lengths ? where(query < queries, result, 0) : result;
}

}  // namespace

Value attention_in_sequences(const Value& q, const Value& k, const Value& v,
                             const AttentionOptions& options) {
  AttentionOptions batched = options;
  const auto unpacked = [](const Packing& packing, const Value& x, std::optional<Value>& lengths) {
    lengths = lengths ? minimum(*lengths, packing.lengths) : packing.lengths;
    return packing.unpack(x);
  };
  const auto of_keys = [&](const Value& x) {
    return options.pages ? unpaged(x, *options.pages)
           : options.key_starts
               ? unpacked({*options.key_starts, length_of(x, -2)}, x, batched.key_lengths)
               : x;
  };
  const Value keys = of_keys(k);
  const Value values = of_keys(v);
  if (!options.query_starts) return in_a_batch(q, keys, values, batched);
  const Packing packing(*options.query_starts, length_of(q, -2));
  const Value queries = unpacked(packing, q, batched.query_lengths);
  return packing.pack(in_a_batch(queries, keys, values, batched));
}

}  // namespace outlive::detail
