// Dense attention, from primitives. A key that is hidden from a query has the weight 0 for it, but
// 0 times an infinity or a NaN is NaN. So every product that sums over keys takes only finite
// numbers, and the others are then added to the results of the queries that see them.

#include "autodiff/functions/attention.hpp"
#include "autodiff/functions/composing.hpp"

namespace outlive {
namespace {

using detail::followed;
using detail::leading;
using detail::length_of;

constexpr double infinite = std::numeric_limits<double>::infinity();

Value finite_part(const Value& x) { return where(abs(x) < infinite, x, 0); }

// The product a b, which has an element for each query and key. Its cotangent is 0 for each hidden
// pair, and its derivative keeps that 0 whatever the pair holds.
Value pair_products(const Value& a, const Value& b) {
  return with_derivative(matmul(a, b), {a, b}, [](const Pullback& pullback) {
    const auto& [x, y, g, which] = pullback;
    return which == 0 ? matmul(g, transpose(finite_part(x[1])))
                      : matmul(transpose(finite_part(x[0])), g);
  });
}

// The softmax of the scores that are `seen`, and 0 elsewhere. If `may_be_blind`, a row whose
// scores are all -inf gives zeros.
Value weights_of(const Value& scores, Value seen, bool may_be_blind) {
  const Value masked = where(seen, scores, -infinite);
  if (may_be_blind) seen = seen & not_equal(max(masked, -1, /*keep=*/true), -infinite);
  return with_derivative(where(seen, softmax(masked), 0), {scores, seen},
                         [](const Pullback& pullback) {
                           const auto& [x, y, cotangent, which] = pullback;
                           const Value g = where(x[1], cotangent, 0);
                           return where(x[1], y * (g - sum(g * y, -1, /*keep=*/true)), 0);
                         });
}

// Whether each query sees a key whose flag is set, for each column of `flags`. `sight` is either a
// boolean for each query and key, or the number of the last key that each query sees.
Value sees_any(const Value& sight, const Value& flags) {
  if (sight.dtype() == DType::boolean)
    return matmul(cast(sight, DType::bf16), cast(flags, DType::bf16)) > 0;
  // Along rows this takes one kernel, and along columns it would take two.
  const Value keys = where(transpose(flags), arange(flags, length_of(flags, -2)), INT64_MAX);
  return transpose(min(keys, -1, /*keep=*/true)) <= sight;
}

Value weighted_sums(const Value& weights, const Value& v, const Value& sight);

// The gradient of the values. `jvp` differentiates it, and so arrives at `weighted_sums` again.
Value spread_over_keys(const Value& weights, const Value& cotangent, const Value& sight) {
  return with_derivative(matmul(transpose(weights), cotangent), {weights, cotangent, sight},
                         [](const Pullback& pullback) {
                           const auto& [x, y, g, which] = pullback;
                           return which == 0 ? pair_products(x[1], transpose(g))
                                             : weighted_sums(x[0], g, x[2]);
                         });
}

// The product of the weights and the values, in which each query has only the keys in its `sight`.
Value weighted_sums(const Value& weights, const Value& v, const Value& sight) {
  // A NaN counts as both infinities, whose sum it is.
  const Value sees = sees_any(sight, concatenate({~(v < infinite), ~(v > -infinite)}, -1));
  const Extent features = length_of(v, -1);
  Value sums = matmul(weights, finite_part(v));
  sums = where(slice(sees, -1, 0, features), sums + infinite, sums);
  sums = where(slice(sees, -1, features, 2 * features), sums - infinite, sums);
  return with_derivative(sums, {weights, v, sight}, [](const Pullback& pullback) {
    const auto& [x, y, g, which] = pullback;
    return which == 0 ? pair_products(g, transpose(x[1])) : spread_over_keys(x[0], g, x[2]);
  });
}

// One use of `attention`, in f32 or f64.
class Attention {
 public:
  Attention(const Value& q, const Value& k, const AttentionOptions& options)
      : options_(options),
        group_(length_of(q, -3) / length_of(k, -3)),
        queries_(length_of(q, -2)),
        keys_(length_of(k, -2)),
        heads_(leading(q.extents(), 1)),
        groups_(followed(leading(k.extents(), 2), {group_ * queries_})) {}

  Value operator()(const Value& q, const Value& k, const Value& v) const {
    return detail::in_f32_at_least("attention", q, [&](const Value& wide) {
      const Value rows = by_groups(wide);
      const Value columns = transpose(cast(k, wide.dtype()));
      const Value values = cast(v, wide.dtype());
      if (options_.mask || options_.causal)
        return by_heads(with_hidden_keys(by_heads(pair_products(rows, columns)) * scale_, values));
      return by_heads(matmul(by_groups(softmax(by_heads(matmul(rows, columns)) * scale_)), values));
    });
  }

 private:
  // The queries of all heads that share a key head are the rows of one product.
  Value by_groups(const Value& x) const {
    return reshape(x, followed(groups_, {length_of(x, -1)}));
  }
  Value by_heads(const Value& x) const { return reshape(x, followed(heads_, {length_of(x, -1)})); }

  Value with_hidden_keys(Value scores, Value v) const {
    const Value query = reshape(arange(scores, queries_), {queries_, 1});
    const auto earlier = [&] { return arange(scores, keys_) <= query; };
    const auto causal_sums = [&](const Value& weights) {
      const Value last = reshape(broadcast(query, {group_, queries_, 1}), {group_ * queries_, 1});
      return weighted_sums(weights, v, last);
    };
    if (!options_.mask)
      return causal_sums(by_groups(weights_of(scores, earlier(), /*may_be_blind=*/false)));

    Value unmasked = *options_.mask;
    if (unmasked.dtype() != DType::boolean) {
      const Value bias = cast(unmasked, scores.dtype());
      scores = scores + bias;
      unmasked = not_equal(bias, -infinite);
    }
    const Value seen = options_.causal ? unmasked & earlier() : unmasked;
    const Value weights = by_groups(weights_of(scores, seen, /*may_be_blind=*/true));
    if (length_of(unmasked, -2) != 1 || (group_ != 1 && length_of(unmasked, -3) != 1))
      return weighted_sums(weights, v, by_groups(broadcast(seen, scores.extents())));

    // Padding, or the unused part of a cache, is hidden from every query and can just be cleared.
    v = where(transpose(unmasked), v, 0);
    return options_.causal ? causal_sums(weights) : matmul(weights, v);
  }

  const AttentionOptions& options_;
  double scale_ = options_.scale.value_or(1);
  Extent group_;  // The heads of q that share one of k.
  Extent queries_;
  Extent keys_;
  Extents heads_;  // The axes before the last, for `by_heads` and `by_groups`.
  Extents groups_;
};

}  // namespace

Value detail::dense_attention(const Value& q, const Value& k, const Value& v,
                              const AttentionOptions& options) {
  return Attention(q, k, options)(q, k, v);
}

}  // namespace outlive
