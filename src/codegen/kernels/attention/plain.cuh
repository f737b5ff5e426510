#pragma once

// Attention by the rule of `exact_tensor_core` in ordinary arithmetic, with a warp for each row. It
// serves cards whose tensor cores have another rule. And since a tensor core makes a NaN of a
// hidden one, the fast kernels call it for each row that they find not to be finite.

#include "codegen/kernels/attention/problem.cuh"
#include "codegen/kernels/gpu.cuh"
#include "math/tensor_core.hpp"

namespace outlive::generated::attention {
namespace plain {

template <class T>
INLINE f32 dot(const T* a, const T* b, int count) {
  return math::add_tensor_chain(
      0.0F, count, math::least_exponent(type_of<T>), [&](int i) { return op::widened(a[i]); },
      [&](int i) { return op::widened(b[i]); });
}

// The chains of a row's columns. A lane has each 32nd.
template <class T, int columns>
struct Sums {
  static constexpr int each = (columns + 31) / 32;

  // Adds 32 terms, of which each lane has the weight of one. `element` takes a term and a column.
  template <class Element>
  INLINE void add(bool seen, f32 weight, const Element& element) {
    constexpr int run = math::tensor_run_length;
    const unsigned all_seen = __ballot_sync(~0U, seen);
    const f32 own = seen ? op::widened(op::convert<T>(weight)) : 0;
    UNROLL(1)
    for (int first = 0; first < 32; first += run) {
      // The terms up to the last that is seen.
      int count = 0;
      f32 weights[run];
      UNROLL(1)
      for (; count < run && all_seen >> (first + count) != 0; ++count)
        weights[count] = __shfl_sync(~0U, own, first + count);
      UNROLL(1)
      for (int column = threadIdx.x % 32; column < columns && count > 0; column += 32) {
        at[column / 32] = math::add_tensor_run(
            at[column / 32], count, math::least_exponent(type_of<T>),
            [&](int i) { return weights[i]; },
            [&](int i) {
              return (all_seen >> (first + i) & 1) != 0 ? element(first + i, column) : 0;
            });
      }
    }
  }

  INLINE void store(T* row, int count, f32 factor) const {
    UNROLL(1)
    for (int column = threadIdx.x % 32; column < count; column += 32)
      row[column] = canonical(op::convert<T>(math::fma(at[column / 32], factor, 0.0F)));
  }

  f32 at[each] = {};
};

// A query and a key.
struct Pair {
  template <class Problem>
  INLINE Pair(const Problem& p, const Sequence& s, int head, int query, int key)
      : score(p.bias(s, head, query, key)), seen(score != -math::infinity<f32>()) {
    if (seen)
      score += dot(p.of_query(p.q, s, head, query), p.of_key(p.k, s, head / p.form.group, key),
                   p.form.features);
  }

  f32 score;
  bool seen;
};

// The same with its weight, and the gradient of its scaled score.
struct PairGradient : Pair {
  template <class Problem>
  INLINE PairGradient(const Problem& p, const Sequence& s, int head, int query, int key)
      : Pair(p, s, head, query, key) {
    if (!seen) return;
    const f32* statistics = p.of_query(p.statistics, s, head, query);
    weight = math::normalised_weight(score, statistics[0], p.slope, statistics[1]);
    gradient = weight * (dot(p.of_query(p.cotangent, s, head, query),
                             p.of_key(p.v, s, head / p.form.group, key), p.form.value_features) -
                         *p.of_query(p.delta, s, head, query));
  }

  f32 weight = 0;
  f32 gradient = 0;
};

// The last column of the sums is that of the weights.
template <class Problem>
struct Softmax {
  static constexpr int width = Problem::form.value_features;

  INLINE void add_block(const Problem& p, const Sequence& s, int head, int query, int first) {
    constexpr int turns = math::attention_block / 32;
    const f32 before = greatest;
    f32 scores[turns];
    bool seen[turns];
    UNROLL(1)
    for (int turn = 0; turn < turns; ++turn) {
      const Pair pair(p, s, head, query, first + 32 * turn + threadIdx.x % 32);
      scores[turn] = pair.score;
      seen[turn] = pair.seen;
      greatest = op::maximum(greatest, pair.score);
    }
    greatest = across_warp<32>(combine::maximum(), greatest);
    for (f32& sum : sums.at) sum *= math::attention_weight(before - greatest, p.slope);
    UNROLL(1)
    for (int turn = 0; turn < turns; ++turn) {
      sums.add(seen[turn], math::attention_weight(scores[turn] - greatest, p.slope),
               [&](int term, int column) {
                 return column == width ? 1
                                        : op::widened(p.of_key(p.v, s, head / p.form.group,
                                                               first + 32 * turn + term)[column]);
               });
    }
  }

  INLINE void merge(const Softmax& next, f32 slope) {
    const f32 both = op::maximum(greatest, next.greatest);
    for (int i = 0; i < sums.each; ++i) {
      sums.at[i] = math::fma(sums.at[i], math::attention_weight(greatest - both, slope),
                             next.sums.at[i] * math::attention_weight(next.greatest - both, slope));
    }
    greatest = both;
  }

  f32 greatest = -math::infinity<f32>();
  Sums<typename Problem::T, width + 1> sums;
};

}  // namespace plain

// All 32 lanes call each of these three together, for a row within the sequence's room.

template <class Problem>
INLINE void attend_plainly(const Problem& p, const Sequence& s, int head, int query) {
  constexpr int width = Problem::form.value_features;
  const Range keys = p.keys_for(s, {query, query + 1});
  plain::Softmax<Problem> all;
  UNROLL(1)
  for (int first = keys.begin - keys.begin % math::attention_block; first < keys.end;) {
    plain::Softmax<Problem> span;
    const int end = lesser(keys.end, first - first % math::attention_span + math::attention_span);
    UNROLL(1)
    for (; first < end; first += math::attention_block) span.add_block(p, s, head, query, first);
    all.merge(span, p.slope);
  }
  const f32 total = __shfl_sync(~0U, all.sums.at[width / 32], width % 32);
  if (p.result.first != nullptr)
    all.sums.store(p.of_query(p.result, s, head, query), width,
                   math::attention_share(all.greatest, total));
  if (p.statistics.first != nullptr && threadIdx.x % 32 == 0) {
    f32* statistics = p.of_query(p.statistics, s, head, query);
    statistics[0] = all.greatest;
    statistics[1] = math::attention_offset(total);
  }
}

template <class Problem>
INLINE void query_gradient_plainly(const Problem& p, const Sequence& s, int head, int query) {
  const Range keys = p.keys_for(s, {query, query + 1});
  plain::Sums<typename Problem::T, Problem::form.features> sums;
  UNROLL(1)
  for (int first = keys.begin - keys.begin % 32; first < keys.end; first += 32) {
    const plain::PairGradient pair(p, s, head, query, first + threadIdx.x % 32);
    sums.add(pair.seen, pair.gradient, [&](int term, int column) {
      return op::widened(p.of_key(p.k, s, head / p.form.group, first + term)[column]);
    });
  }
  sums.store(p.of_query(p.q_gradient, s, head, query), p.form.features, p.scale);
}

template <class Problem>
INLINE void key_gradients_plainly(const Problem& p, const Sequence& s, int key_head, int key) {
  const Range queries = p.queries_for(s, {key, key + 1});
  plain::Sums<typename Problem::T, Problem::form.features> of_key;
  plain::Sums<typename Problem::T, Problem::form.value_features> of_value;
  UNROLL(1)
  for (int head = key_head * p.form.group; head < (key_head + 1) * p.form.group; ++head) {
    UNROLL(1)
    for (int first = queries.begin - queries.begin % 32; first < queries.end; first += 32) {
      const plain::PairGradient pair(p, s, head, first + threadIdx.x % 32, key);
      of_key.add(pair.seen, pair.gradient, [&](int term, int column) {
        return op::widened(p.of_query(p.q, s, head, first + term)[column]);
      });
      of_value.add(pair.seen, pair.weight, [&](int term, int column) {
        return op::widened(p.of_query(p.cotangent, s, head, first + term)[column]);
      });
    }
  }
  if (p.k_gradient.first != nullptr)
    of_key.store(p.of_key(p.k_gradient, s, key_head, key), p.form.features, p.scale);
  if (p.v_gradient.first != nullptr)
    of_value.store(p.of_key(p.v_gradient, s, key_head, key), p.form.value_features, 1);
}

// The same as kernels, whose blocks take a tile of one head.

template <int warps, class Problem>
INLINE void attend_rows(unsigned block, const Problem& p) {
  const Tile tile = p.query_tile(block / p.form.heads, warps);
  const Sequence s = p.sequence(tile.sequence);
  if (const int query = tile.first + threadIdx.x / 32; query < s.query_room)
    attend_plainly(p, s, block % p.form.heads, query);
}

template <int warps, class Problem>
INLINE void query_gradient_of_rows(unsigned block, const Problem& p) {
  const Tile tile = p.query_tile(block / p.form.heads, warps);
  const Sequence s = p.sequence(tile.sequence);
  if (const int query = tile.first + threadIdx.x / 32; query < s.query_room)
    query_gradient_plainly(p, s, block % p.form.heads, query);
}

template <int warps, class Problem>
INLINE void key_gradients_of_rows(unsigned block, const Problem& p) {
  constexpr int key_heads = Problem::form.heads / Problem::form.group;
  const Tile tile = p.key_tile(block / key_heads, warps);
  const Sequence s = p.sequence(tile.sequence);
  if (const int key = tile.first + threadIdx.x / 32; key < s.key_room)
    key_gradients_plainly(p, s, block % key_heads, key);
}

}  // namespace outlive::generated::attention
