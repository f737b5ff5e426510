#pragma once

// Attention's forward pass on the CPU, with the bits of its decomposition in `exact`. A task keeps
// the scores of its own few rows, and reads only the keys that they see. It takes no mask.

#include "codegen/kernels/attention/cpu_blocks.cuh"

namespace outlive::generated::attention::cpu {

constexpr int chain_length = 256;

// Rows of zeros on the heap, each a whole number of chains long.
template <class T>
class ScoreRows {
 public:
  ScoreRows(int rows, int keys)
      : pitch_(groups_of(chain_length, keys) * chain_length),
        all_(new Chain[i64(rows) * pitch_ / chain_length]()) {}
  ScoreRows(const ScoreRows&) = delete;
  ~ScoreRows() { delete[] all_; }

  INLINE T* operator[](int row) const { return all_->numbers + i64(row) * pitch_; }

 private:
  struct alignas(64) Chain {
    T numbers[chain_length];
  };

  int pitch_;
  Chain* all_;
};

// Turns the dot products of the keys that are `seen` into weights, and the others before `end` into
// zeros.
template <class T>
[[gnu::noinline]] void exact_softmax(T* row, Range seen, int end, T scale, T* spare) {
  if (seen.end <= seen.begin) seen = {0, 0};
  T top = -math::infinity<T>();
  bool has_nan = false;
  for (int i = seen.begin; i < seen.end; ++i) {
    row[i] *= scale;
    top = greater(top, row[i]);
    has_nan |= row[i] != row[i];
  }
  if (has_nan) top = math::infinity<T>() - math::infinity<T>();
  if (top == -math::infinity<T>()) seen = {0, 0};
  for (int i = 0; i < seen.begin; ++i) row[i] = 0;
  for (int i = seen.end; i < end; ++i) row[i] = 0;
  if (seen.end == 0) return;
  for (int i = seen.begin; i < seen.end; ++i) row[i] = op::exp(row[i] - top);
  __builtin_memcpy(spare, row, seen.end * sizeof(T));
  const T total = pairwise([](T a, T b) { return a + b; }, spare, seen.end);
  for (int i = seen.begin; i < seen.end; ++i) row[i] /= total;
}

// A NaN counts as both infinities.
template <int width, class Rows, class T>
inline void add_infinities(const Rows& rows, int row, T* sums) {
  const Range seen = rows.others({row, row + 1});
  for (int key = seen.begin; key < seen.end; ++key) {
    const auto* const values = rows.other_in(rows.p.v, key);
    for (int i = 0; i < width; ++i) {
      const T value = op::widened(values[i]);
      if (!(value < math::infinity<T>())) sums[i] += math::infinity<T>();
      if (!(value > -math::infinity<T>())) sums[i] -= math::infinity<T>();
    }
  }
}

// Where queries see different keys the decomposition `screens` the values: it multiplies only the
// finite ones, and then adds the others to the results of the queries that see them.
template <bool screens, int queries, int heads, class Problem>
inline void attend_exactly(const Problem& p, int tile, int head) {
  using T = typename Problem::Sum;
  using Sums = FusedSums<T>;
  using Rows = QueryRows<Problem, queries, heads>;
  constexpr int width = Problem::form.value_features;
  const Rows rows(p, tile, head);
  if (rows.count <= 0) return;
  const Range keys = rows.others({0, rows.count});
  const int end = groups_of(run_length, greater(keys.end, 1)) * run_length;

  const ScoreRows<T> scores(rows.count + 1, end);
  Dots<Sums, Rows::most, Problem::form.features> dots(rows, p.q);
  for_each_block(rows, keys, [&](const Block& others) {
    dots.meet(others.in(rows, p.k));
    for_each_strip<T>(rows, others, [&](const Strip<T>& strip) {
      const Pitched<T> own = dots.of(strip);
      for (int row = 0; row < strip.rows; ++row) {
        T* const to = scores[strip.first_row + row] + others.first;
        for_each_in_runs(strip.others, [&](int i) { to[i] = own[row][i]; });
      }
    });
  });
  for (int row = 0; row < rows.count; ++row)
    exact_softmax(scores[row], rows.others({row, row + 1}), end, p.scale, scores[rows.count]);

  RowSums<T, Rows::most, width> sums(rows.count);
  Scratch<LeftFactor<Sums, Rows::most, chain_length>> weights;
  Scratch<RightFactor<Sums, chain_length, width>> values;
  bool screened = false;
  for (int first = keys.begin / chain_length * chain_length; first < keys.end;
       first += chain_length) {
    const int terms = lesser(chain_length, keys.end - first);
    const auto pack = [&](bool only_finite) {
      values->pack_terms(terms, width, [&](int i, T* line) {
        load_row<width>(first + i < keys.begin ? nullptr : rows.other_in(p.v, first + i), line);
        for (int j = 0; only_finite && j < width; ++j) line[j] = line[j] * 0 == 0 ? line[j] : 0;
      });
    };
    pack(/*only_finite=*/false);
    if (screens && !values->is_finite(terms, width)) pack(screened = true);
    const int runs = groups_of(run_length, terms);
    for (int row = 0; row < rows.count; ++row) weights->set(row, 0, runs, scores[row] + first);
    add_product<Sums>(weights->from(0, 0), values->from(0, 0), sums.from(0),
                      {rows.count, runs, width}, /*fresh=*/false);
  }
  for (int row = 0; row < rows.count; ++row) {
    if (screened) add_infinities<width>(rows, row, sums[row]);
    store_row<width>(sums[row], T(1), rows.in(p.result, row));
  }
}

}  // namespace outlive::generated::attention::cpu
