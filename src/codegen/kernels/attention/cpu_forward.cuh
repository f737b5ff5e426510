#pragma once

// Attention's forward pass on the CPU: a running softmax over blocks of keys.

#include "codegen/kernels/attention/cpu_blocks.cuh"

namespace outlive::generated::attention::cpu {

// The greater, where a NaN wins. It takes numbers or vectors.
template <class T>
INLINE T greater_score(T a, T b) {
  return (b > a) | (b != b) ? b : a;
}

// The running softmax of a tile's rows. The column after their values is the sum of their weights.
template <class Rule, int most_rows, int width>
struct Softmax {
  using T = typename Rule::Sums::Number;

  explicit INLINE Softmax(int rows) : sums(rows) {
    for (T& each : greatest) each = -math::infinity<T>();
  }

  // Turns a strip's dot products into weights, and scales its sums to match them.
  INLINE void weigh(const Rule rule, const Strip<T>& strip, Pitched<T> scores) {
    T* const own = greatest + strip.first_row;
    alignas(64) T factors[strip_rows] = {};
    for (int row = 0; row < strip.rows; ++row) {
      const T top = add_biases(scores[row], strip.biases_of(row), strip.others, own[row]);
      factors[row] = own[row] - top;
      own[row] = top;
    }
    for (T& each : factors) each = rule.weight(each);
    for (int row = 0; row < strip.rows; ++row) {
      T* const weights = scores[row];
      const T top = own[row];
      for_each_in_runs(strip.others,
                       [&](int i) { weights[i] = rule.as_factor(rule.weight(weights[i] - top)); });
      T* const sum = sums[strip.first_row + row];
      const T factor = factors[row];
      for (int i = 0; i < sums.pitch; ++i) sum[i] *= factor;
      if constexpr (!Rule::sums_ones) sum[width] += sum_of(weights, strip.others);
    }
  }

  INLINE void merge(const Rule rule, Softmax& next, int rows) {
    for (int row = 0; row < rows; ++row) {
      const T both = greater_score(greatest[row], next.greatest[row]);
      const T own = rule.weight(greatest[row] - both);
      const T other = rule.weight(next.greatest[row] - both);
      for (int i = 0; i < sums.pitch; ++i)
        sums[row][i] = math::fma(sums[row][i], own, next.sums[row][i] * other);
      greatest[row] = both;
    }
  }

  RowSums<T, most_rows, width + 1> sums;
  T greatest[most_rows];

 private:
  // Gives the greatest of the scores and `top`.
  static INLINE T add_biases(T* scores, const T* biases, Range range, T top) {
    Vector<T> tops = top - Vector<T>{};
    for (int i = range.begin; i < range.end; i += lanes_of<T>) {
      const Vector<T> bias = vector_at(biases + i);
      Vector<T>& score = vector_at(scores + i);
      score = bias == -math::infinity<T>() ? bias : score + bias;
      tops = greater_score(tops, score);
    }
    return fold_lanes(tops, [](auto a, auto b) { return greater_score(a, b); });
  }

  static INLINE T sum_of(const T* weights, Range range) {
    Vector<T> all{};
    for (int i = range.begin; i < range.end; i += lanes_of<T>) all += vector_at(weights + i);
    return fold_lanes(all, [](auto a, auto b) { return a + b; });
  }
};

// For `queries` queries of `heads` heads that share their keys, from `head` on.
template <class Rule, int queries, int heads, class Problem>
inline void attend(const Problem& p, int tile, int head) {
  using Sums = typename Rule::Sums;
  using T = typename Sums::Number;
  using Rows = QueryRows<Problem, queries, heads>;
  constexpr int width = Problem::form.value_features;
  const Rows rows(p, tile, head);
  if (rows.count <= 0) return;
  const Rule rule(p);

  Dots<Sums, Rows::most, Problem::form.features> dots(rows, p.q);
  Weighing<Sums, width, Rule::sums_ones> weighing;
  const auto add_span = [&](Softmax<Rule, Rows::most, width>& softmax, int first) {
    for_each_block(rows, {first, first + math::attention_span}, [&](const Block& keys) {
      const Addresses values = keys.in(rows, p.v);
      dots.meet(keys.in(rows, p.k));
      weighing.meet(values);
      for_each_strip<T>(rows, keys, [&](const Strip<T>& strip) {
        const Pitched<T> scores = dots.of(strip);
        softmax.weigh(rule, strip, scores);
        weighing.add(strip, scores, values, softmax.sums.from(strip.first_row));
      });
    });
  };

  // To merge the first span would be to copy it.
  Softmax<Rule, Rows::most, width> all(rows.count);
  const Range keys = rows.others({0, rows.count});
  const int start = keys.begin / math::attention_span * math::attention_span;
  for (int first = start; first < keys.end; first += math::attention_span) {
    Softmax<Rule, Rows::most, width> span(first == start ? 0 : rows.count);
    add_span(first == start ? all : span, first);
    if (first != start) all.merge(rule, span, rows.count);
  }

  for (int row = 0; row < rows.count; ++row) {
    const T greatest = all.greatest[row];
    const T total = all.sums[row][width];
    if (p.result.first != nullptr)
      store_row<width>(all.sums[row], math::attention_share(greatest, total),
                       rows.in(p.result, row));
    if (p.statistics.first != nullptr) {
      T* statistics = rows.in(p.statistics, row);
      statistics[0] = greatest;
      statistics[1] = rule.statistic(greatest, total);
    }
  }
}

}  // namespace outlive::generated::attention::cpu
