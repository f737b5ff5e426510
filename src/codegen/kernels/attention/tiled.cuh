#pragma once

// Attention on tiles in shared memory, by fused multiply-adds. A block has 16 x 16 threads, and
// owns a tile of queries or of keys, whose rows meet tile after tile of the other side.

#include "codegen/kernels/attention/softmax.cuh"

namespace outlive::generated::attention {

// A thread has `each` x `each` pairs of a tile. Rows are loaded in runs of `lanes`.
template <class Problem, int each, int lanes>
class Tiled {
  using T = typename Problem::T;
  using Sum = typename Problem::Sum;
  using Word = typename math::Binary<Sum>::Word;
  using Pairs = Sum[each][each];
  static constexpr Form form = Problem::form;
  static constexpr int size = 16 * each;
  static constexpr int depth = size / 2;  // The features that a step of a product of rows takes.

  // The gaps spread rows over the banks.
  struct Shared {
    Sum weights[size][size + 4];
    union {
      Sum factors[2][size][depth + 4];
      Sum terms[size][size];
    };
  };

  // A thread's share of the weighted sums of its rows: a run of neighbours in each step of columns.
  template <int columns>
  struct Sums {
    static constexpr int run = columns <= depth ? each / 2 : each;
    static constexpr int steps = (columns + 16 * run - 1) / (16 * run);
    Sum at[each][steps * run] = {};
  };

 public:
  INLINE Tiled(const Problem& problem, char* shared)
      : p(problem), shared_(*reinterpret_cast<Shared*>(shared)) {}

  // Under causality the last tiles have the most work, so they start first.
  INLINE void attend(unsigned block, int tiles) const {
    const int head = block % form.heads;
    const Tile tile = p.query_tile(tiles - 1 - block / form.heads, size);
    const Sequence s = p.sequence(tile.sequence);
    const Range own{tile.first, tile.first + size};
    const Range keys = p.keys_for(s, own);
    Sums<form.value_features> sums;
    Sum greatest[each];
    Sum totals[each] = {};
    for (Sum& each_row : greatest) each_row = -math::infinity<Sum>();
    for (int first = keys.begin - keys.begin % size; first < keys.end; first += size) {
      const bool clear = p.is_clear(s, own, {first, first + size});
      Pairs scores = {};
      multiply_rows<form.features>(scores, of_queries(p.q, s, head, own.begin),
                                   of_keys(p.k, s, head, first));
#pragma unroll
      for (int i = 0; i < each; ++i) {
        const Sum kept = take_in(scores[i], greatest[i], totals[i], [&](int column) {
          return clear ? Sum(0) : p.bias(s, head, own.begin + row_of(i), first + column);
        });
#pragma unroll
        for (int j = 0; j < sums.steps * sums.run; ++j) sums.at[i][j] *= kept;
      }
      add_weighted(sums, scores, clear, of_keys(p.v, s, head, first));
    }
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const Sum total = across_warp<16>(combine::add(), totals[i]);
      const int query = own.begin + row_of(i);
      if (query >= s.query_room) continue;
      if (p.result.first != nullptr)
        store_row(p.of_query(p.result, s, head, query), sums, i, share_of_total(total));
      if (threadIdx.x % 16 == 0) store_statistics(p, s, head, query, greatest[i], total);
    }
  }

  INLINE void query_gradient(unsigned block, int tiles) const {
    const int head = block % form.heads;
    const Tile tile = p.query_tile(tiles - 1 - block / form.heads, size);
    const Sequence s = p.sequence(tile.sequence);
    const Range own{tile.first, tile.first + size};
    const Range keys = p.keys_for(s, own);
    Sums<form.features> sums;
    for (int first = keys.begin - keys.begin % size; first < keys.end; first += size) {
      const bool clear = p.is_clear(s, own, {first, first + size});
      Pairs weights = {};
      Pairs gradients = {};
      multiply_rows<form.features>(weights, of_queries(p.q, s, head, own.begin),
                                   of_keys(p.k, s, head, first));
      multiply_rows<form.value_features>(gradients, of_queries(p.cotangent, s, head, own.begin),
                                         of_keys(p.v, s, head, first));
#pragma unroll
      for (int i = 0; i < each; ++i) {
        const Query query(p, s, head, own.begin + row_of(i));
#pragma unroll
        for (int j = 0; j < each; ++j)
          query.differentiate(first + column_of(j), clear, weights[i][j], gradients[i][j]);
      }
      add_weighted(sums, gradients, clear, of_keys(p.k, s, head, first));
    }
#pragma unroll
    for (int i = 0; i < each; ++i) {
      if (const int query = own.begin + row_of(i); query < s.query_room)
        store_row(p.of_query(p.q_gradient, s, head, query), sums, i, p.scale);
    }
  }

  INLINE void key_gradients(unsigned block, int /*tiles*/) const {
    const int key_head = block % (form.heads / form.group);
    const Tile tile = p.key_tile(block / (form.heads / form.group), size);
    const Sequence s = p.sequence(tile.sequence);
    const Range own{tile.first, tile.first + size};
    const Range queries = p.queries_for(s, own);
    Sums<form.features> of_key;
    Sums<form.value_features> of_value;
    for (int head = key_head * form.group; head < (key_head + 1) * form.group; ++head) {
      for (int first = queries.begin; first < queries.end; first += size) {
        const bool clear = p.is_clear(s, {first, first + size}, own);
        Pairs weights = {};
        Pairs gradients = {};
        multiply_rows<form.features>(weights, of_keys(p.k, s, head, own.begin),
                                     of_queries(p.q, s, head, first));
        multiply_rows<form.value_features>(gradients, of_keys(p.v, s, head, own.begin),
                                           of_queries(p.cotangent, s, head, first));
#pragma unroll
        for (int j = 0; j < each; ++j) {
          const Query query(p, s, head, first + column_of(j));
#pragma unroll
          for (int i = 0; i < each; ++i)
            query.differentiate(own.begin + row_of(i), clear, weights[i][j], gradients[i][j]);
        }
        add_weighted(of_key, gradients, clear, of_queries(p.q, s, head, first));
        add_weighted(of_value, weights, clear, of_queries(p.cotangent, s, head, first));
      }
    }
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const int key = own.begin + row_of(i);
      if (key >= s.key_room) continue;
      if (p.k_gradient.first != nullptr)
        store_row(p.of_key(p.k_gradient, s, key_head, key), of_key, i, p.scale);
      if (p.v_gradient.first != nullptr)
        store_row(p.of_key(p.v_gradient, s, key_head, key), of_value, i, 1);
    }
  }

 private:
  // A hidden pair's weight is -0, and such a term is left out. That of any other is never -0.
  static INLINE Sum weight_if(bool seen, Sum weight) { return seen ? weight + 0 : -Sum(0); }
  static INLINE bool is_hidden(Sum weight) {
    return math::bit_cast<Word>(weight) == math::bit_cast<Word>(-Sum(0));
  }

  static INLINE int row_of(int i) { return threadIdx.x / 16 * each + i; }
  static INLINE int column_of(int j) { return threadIdx.x % 16 + 16 * j; }

  // What the backward pass knows of a query.
  struct Query {
    INLINE Query(const Problem& problem, const Sequence& sequence, int own_head, int own_index)
        : p(problem), s(sequence), head(own_head), index(own_index) {
      if (index >= s.queries) return;
      const Sum* statistics = p.of_query(p.statistics, s, head, index);
      greatest = statistics[0];
      share = share_of_statistic<T>(statistics[1]);
      delta = *p.of_query(p.delta, s, head, index);
    }

    // From a pair's score and the cotangent of its weight, to its weight and its score's gradient.
    INLINE void differentiate(int key, bool clear, Sum& weight, Sum& gradient) const {
      const Sum bias = clear ? Sum(0) : p.bias(s, head, index, key);
      const bool seen = bias != -math::infinity<Sum>();
      weight = weight_if(seen, weight_of(p, weight + bias, greatest) * share);
      gradient = weight_if(seen, weight * (gradient - delta));
    }

    const Problem& p;
    const Sequence& s;
    int head;
    int index;
    Sum greatest = 0;
    Sum share = 0;
    Sum delta = 0;
  };

  // Turns a thread's scores of one row into weights. It gives what is left of the earlier ones.
  template <class Bias>
  INLINE Sum take_in(Sum (&scores)[each], Sum& greatest, Sum& total, const Bias& bias_of) const {
    const Sum before = greatest;
    bool seen[each];
#pragma unroll
    for (int j = 0; j < each; ++j) {
      const Sum bias = bias_of(column_of(j));
      seen[j] = bias != -math::infinity<Sum>();
      scores[j] = seen[j] ? scores[j] + bias : bias;
      greatest = op::maximum(greatest, scores[j]);
    }
    greatest = across_warp<16>(combine::maximum(), greatest);
    const Sum kept = weight_of(p, before, greatest);
    total *= kept;
#pragma unroll
    for (int j = 0; j < each; ++j)
      total += scores[j] = weight_if(seen[j], weight_of(p, scores[j], greatest));
    return kept;
  }

  // These give the rows of a tile, and null for those past the sequence. `head` is of the queries.
  INLINE auto of_queries(const Heads<const T>& array, const Sequence& s, int head,
                         int first) const {
    return [&array, &s, head, first](int i) {
      return first + i < s.queries ? Problem::of_query(array, s, head, first + i) : nullptr;
    };
  }
  INLINE auto of_keys(const Heads<const T>& array, const Sequence& s, int head, int first) const {
    return [this, &array, &s, head, first](int i) {
      return first + i < s.keys ? p.of_key(array, s, head / form.group, first + i) : nullptr;
    };
  }

  // Loads `width` columns of each row, from `first` on.
  template <int width, int columns, int pitch, class Rows>
  static INLINE void stage(Sum (&to)[size][pitch], const Rows& rows, int first) {
#pragma unroll
    for (int turn = 0; turn < size * width / lanes / 256; ++turn) {
      const int at = (turn * 256 + threadIdx.x) * lanes;
      store<lanes>(&to[at / width][at % width],
                   widened_run<lanes>(rows(at / width), first + at % width, columns));
    }
  }

  template <int columns, class Own, class Other>
  INLINE void multiply_rows(Pairs& sums, const Own& own, const Other& other) const {
    UNROLL(1)
    for (int first = 0; first < columns; first += depth) {
      __syncthreads();
      stage<depth, columns>(shared_.factors[0], own, first);
      stage<depth, columns>(shared_.factors[1], other, first);
      __syncthreads();
      UNROLL(4)
      for (int term = 0; term < depth; term += 4) {
        Pack<Sum, 4> a[each];
        Pack<Sum, 4> b[each];
#pragma unroll
        for (int i = 0; i < each; ++i) {
          a[i] = load<4>(&shared_.factors[0][row_of(i)][term]);
          b[i] = load<4>(&shared_.factors[1][column_of(i)][term]);
        }
#pragma unroll
        for (int i = 0; i < 4 * each * each; ++i) {
          Sum& sum = sums[i / each % each][i % each];
          sum = math::fma(a[i / each % each].at[i / (each * each)],
                          b[i % each].at[i / (each * each)], sum);
        }
      }
    }
  }

  template <bool clear, int columns>
  INLINE void add_staged(Sums<columns>& sums, int step) const {
    constexpr int run = Sums<columns>::run;
    UNROLL(2)
    for (int first = 0; first < size; first += 4) {
      Pack<Sum, 4> weights[each];
#pragma unroll
      for (int i = 0; i < each; ++i) weights[i] = load<4>(&shared_.weights[row_of(i)][first]);
#pragma unroll
      for (int term = 0; term < 4; ++term) {
        const auto values = load<run>(&shared_.terms[first + term][threadIdx.x % 16 * run]);
#pragma unroll
        for (int i = 0; i < each * run; ++i) {
          const Sum weight = weights[i / run].at[term];
          Sum& sum = sums.at[i / run][step * run + i % run];
          if (clear || !is_hidden(weight)) sum = math::fma(weight, values.at[i % run], sum);
        }
      }
    }
  }

  template <int columns, class Rows>
  INLINE void add_weighted(Sums<columns>& sums, const Pairs& weights, bool clear,
                           const Rows& rows) const {
    constexpr int width = 16 * Sums<columns>::run;
#pragma unroll
    for (int step = 0; step < Sums<columns>::steps; ++step) {
      __syncthreads();
#pragma unroll
      for (int i = 0; i < (step == 0 ? each * each : 0); ++i)
        shared_.weights[row_of(i / each)][column_of(i % each)] = weights[i / each][i % each];
      stage<width, columns>(shared_.terms, rows, step * width);
      __syncthreads();
      clear ? add_staged<true>(sums, step) : add_staged<false>(sums, step);
    }
  }

  template <int columns>
  static INLINE void store_row(T* row, const Sums<columns>& sums, int i, Sum factor) {
    constexpr int run = Sums<columns>::run;
    constexpr int together = lanes < run ? lanes : run;
#pragma unroll
    for (int j = 0; j < Sums<columns>::steps * run; j += together) {
      Pack<T, together> values;
#pragma unroll
      for (int lane = 0; lane < together; ++lane)
        values.at[lane] = op::convert<T>(sums.at[i][j + lane] * factor);
      const int column = (j / run * 16 + threadIdx.x % 16) * run + j % run;
      if (column < columns) store<together>(row + column, values);
    }
  }

  const Problem& p;
  Shared& shared_;
};

}  // namespace outlive::generated::attention
