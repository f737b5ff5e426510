#pragma once

// Attention's backward pass on the CPU. Both kernels compute the scores again, so that each sum
// belongs to one task and has a fixed order.

#include "codegen/kernels/attention/cpu_blocks.cuh"

namespace outlive::generated::attention::cpu {

// What the backward pass knows of a query.
template <class T>
struct Query {
  T greatest;
  T statistic;
  T delta;
};

// With `?:` GCC would make a branch around all that leads to x, and often not vectorise the loop.
template <class T>
INLINE T or_zero(bool kept, T x) {
  using Word = typename math::Binary<T>::Word;
  return math::bit_cast<T>(math::bit_cast<Word>(x) & -Word(kept));
}

// Turns one row of scores into weights, and the gradients of those weights into the gradients of
// the scaled scores. `query` gives the Query of each pair.
template <class Rule, class T>
INLINE void differentiate(const Rule rule, Range others, const T* biases, T* scores, T* gradients,
                          const auto& query) {
  for_each_in_runs(others, [&](int i) {
    const auto [greatest, statistic, delta] = query(i);
    const T weight = rule.normalised(scores[i] + biases[i], greatest, statistic);
    const T gradient = weight * (gradients[i] - delta);
    const bool seen = biases[i] != -math::infinity<T>();
    scores[i] = or_zero(seen, rule.as_factor(weight));
    gradients[i] = or_zero(seen, rule.as_factor(gradient));
  });
}

// For `queries` queries of `heads` heads that share their keys, from `head` on.
template <class Rule, int queries, int heads, class Problem>
inline void query_gradient(const Problem& p, int tile, int head) {
  using Sums = typename Rule::Sums;
  using T = typename Sums::Number;
  using Rows = QueryRows<Problem, queries, heads>;
  constexpr int width = Problem::form.features;
  const Rows rows(p, tile, head);
  if (rows.count <= 0) return;

  Dots<Sums, Rows::most, width> with_keys(rows, p.q);
  Dots<Sums, Rows::most, Problem::form.value_features> with_values(rows, p.cotangent);
  Weighing<Sums, width> weighed_keys;
  RowSums<T, Rows::most, width> result(rows.count);
  for_each_block(rows, {0, rows.s.keys}, [&](const Block& keys) {
    const Addresses k = keys.in(rows, p.k);
    with_keys.meet(k);
    with_values.meet(keys.in(rows, p.v));
    weighed_keys.meet(k);
    for_each_strip<T>(rows, keys, [&](const Strip<T>& strip) {
      const Pitched<T> scores = with_keys.of(strip);
      const Pitched<T> gradients = with_values.of(strip);
      for (int row = 0; row < strip.rows; ++row) {
        const T* statistics = rows.in(p.statistics, strip.first_row + row);
        const Query<T> own{statistics[0], statistics[1], *rows.in(p.delta, strip.first_row + row)};
        differentiate(Rule(p), strip.others, strip.biases_of(row), scores[row], gradients[row],
                      [own](int /*key*/) { return own; });
      }
      weighed_keys.add(strip, gradients, k, result.from(strip.first_row));
    });
  });
  for (int row = 0; row < rows.count; ++row)
    store_row<width>(result[row], p.scale, rows.in(p.q_gradient, row));
}

// The Query of each of a block's others.
template <class T>
struct Queries {
  INLINE Queries(const auto& rows, const Block& queries) {
    for (int query = queries.seen.begin; query < queries.seen.end; ++query) {
      const T* both = rows.other_in(rows.p.statistics, query);
      greatest[query - queries.first] = both[0];
      statistics[query - queries.first] = both[1];
      deltas[query - queries.first] = *rows.other_in(rows.p.delta, query);
    }
  }

  INLINE Query<T> operator()(int i) const { return {greatest[i], statistics[i], deltas[i]}; }

  alignas(64) T greatest[block] = {};
  alignas(64) T statistics[block] = {};
  alignas(64) T deltas[block] = {};
};

// The gradients of `keys` keys of one head, and of their values.
template <class Rule, int keys, class Problem>
inline void key_gradients(const Problem& p, int tile, int key_head) {
  using Sums = typename Rule::Sums;
  using T = typename Sums::Number;
  constexpr Form form = Problem::form;
  KeyRows<Problem, keys> rows(p, tile, key_head);
  if (rows.count <= 0) return;

  Dots<Sums, keys, form.features> with_queries(rows, p.k);
  Dots<Sums, keys, form.value_features> with_cotangents(rows, p.v);
  Weighing<Sums, form.features> weighed_queries;
  Weighing<Sums, form.value_features> weighed_cotangents;
  RowSums<T, keys, form.features> of_keys(rows.count);
  RowSums<T, keys, form.value_features> of_values(rows.count);
  const auto add_block = [&](const Block& queries) {
    const Addresses q = queries.in(rows, p.q);
    const Addresses cotangent = queries.in(rows, p.cotangent);
    with_queries.meet(q);
    with_cotangents.meet(cotangent);
    weighed_queries.meet(q);
    weighed_cotangents.meet(cotangent);
    const Queries<T> known(rows, queries);
    for_each_strip<T>(rows, queries, [&](const Strip<T>& strip) {
      const Pitched<T> scores = with_queries.of(strip);
      const Pitched<T> gradients = with_cotangents.of(strip);
      for (int row = 0; row < strip.rows; ++row)
        differentiate(Rule(p), strip.others, strip.biases_of(row), scores[row], gradients[row],
                      known);
      weighed_queries.add(strip, gradients, q, of_keys.from(strip.first_row));
      weighed_cotangents.add(strip, scores, cotangent, of_values.from(strip.first_row));
    });
  };
  for (int member = 0; member < form.group; ++member) {
    rows.head = key_head * form.group + member;
    for_each_block(rows, {0, rows.s.queries}, add_block);
  }

  for (int row = 0; row < rows.count; ++row) {
    if (p.k_gradient.first != nullptr)
      store_row<form.features>(of_keys[row], p.scale, rows.in(p.k_gradient, row));
    if (p.v_gradient.first != nullptr)
      store_row<form.value_features>(of_values[row], T(1), rows.in(p.v_gradient, row));
  }
}

}  // namespace outlive::generated::attention::cpu
