#pragma once

// What the CPU's attention kernels share. A task has a tile of rows, which are queries or keys, and
// meets the others a block at a time. It takes the block's scores a strip of rows at a time, so
// they never leave the nearest cache.

#include "codegen/kernels/attention/problem.cuh"
#include "codegen/kernels/cpu_tensor_core.cuh"

namespace outlive::generated::attention::cpu {

constexpr int block = math::attention_block;
constexpr int strip_rows = 16;

// The arithmetic of `exact_tensor_core`.
template <class Element>
struct TensorCoreRule {
  using Sums = TensorSums<Element>;

  // The sum of a row's weights is one more column of its values, all ones.
  static constexpr bool sums_ones = true;

  explicit INLINE TensorCoreRule(const auto& problem) : slope(problem.slope) {}

  INLINE f32 weight(f32 difference) const { return math::attention_weight(difference, slope); }
  static INLINE f32 as_factor(f32 x) { return op::widened(op::convert<Element>(x)); }

  // A row's second statistic, and a weight of the backward pass.
  static INLINE f32 statistic(f32 /*greatest*/, f32 total) { return math::attention_offset(total); }
  INLINE f32 normalised(f32 score, f32 greatest, f32 offset) const {
    return math::normalised_weight(score, greatest, slope, offset);
  }

  f32 slope;
};

// The arithmetic of `repeatable` and `fast`, in the full precision of T. An `attention_offset`
// would lose some of that, so a row's second statistic is its `attention_share`.
template <class T>
struct OrdinaryRule {
  using Sums = FusedSums<T>;
  static constexpr bool sums_ones = false;

  explicit INLINE OrdinaryRule(const auto& problem) : scale(problem.scale) {}

  // The difference is never positive. The weight is 0 for a NaN, and where it would be subnormal.
  INLINE T weight(T difference) const {
    constexpr T least = (2 - math::Binary<T>::bias) * math::ln2;
    const T x = difference * scale;
    const math::SplitExp<T> split = math::split_exp(greater(least, x));
    return x > least ? (1 + split.excess) * split.scale() : 0;
  }
  static INLINE T as_factor(T x) { return x; }

  static INLINE T statistic(T greatest, T total) { return math::attention_share(greatest, total); }
  INLINE T normalised(T score, T greatest, T share) const {
    return weight(score - greatest) * share;
  }

  T scale;
};

// A buffer that is not initialised. It lies on the stack, unless wide heads make it too large.
template <class T, bool small = sizeof(T) <= 128 << 10>
class Scratch {
 public:
  INLINE T* get() { return &buffer_; }
  INLINE T* operator->() { return get(); }

 private:
  T buffer_;
};

template <class T>
class Scratch<T, false> {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  ~Scratch() { delete buffer_; }

  INLINE T* get() { return buffer_; }
  INLINE T* operator->() { return get(); }

 private:
  T* buffer_ = new T;
};

INLINE Range overlap(Range a, Range b) { return {greater(a.begin, b.begin), lesser(a.end, b.end)}; }

// Calls `each` with every number of a range of whole runs, in a loop that has no remainder.
INLINE void for_each_in_runs(Range range, const auto& each) {
  for (int first = range.begin; first < range.end; first += run_length) {
    INDEPENDENT
    for (int i = 0; i < run_length; ++i) each(first + i);
  }
}

// A null row stands for zeros.
template <int width, class Element, class T>
INLINE void load_row(const Element* __restrict__ from, T* __restrict__ to) {
  if (from == nullptr) return void(__builtin_memset(to, 0, width * sizeof(T)));
  for (int i = 0; i < width; ++i) to[i] = op::widened(from[i]);
}

template <int width, class Element, class T>
INLINE void store_row(const T* __restrict__ sums, T factor, Element* __restrict__ to) {
  for (int i = 0; i < width; ++i)
    to[i] = canonical(op::convert<Element>(math::fma(sums[i], factor, T(0))));
}

// A tile whose rows are queries. Neighbouring rows are `heads` heads of one query, which share
// their keys.
template <class Problem, int queries, int heads>
struct QueryRows {
  static constexpr int most = queries * heads;
  static constexpr bool masked = Problem::form.masked;

  INLINE QueryRows(const Problem& problem, int tile, int head)
      : QueryRows(problem, problem.query_tile(tile, queries), head) {}
  INLINE QueryRows(const Problem& problem, Tile tile, int head)
      : p(problem),
        s(p.sequence(tile.sequence)),
        first(tile.first),
        first_head(head),
        count(lesser(queries, s.query_room - first) * heads) {}

  INLINE int head(int row) const { return first_head + row % heads; }
  INLINE Range tokens(Range rows) const {
    return {first + rows.begin / heads, first + groups_of(heads, rows.end)};
  }
  INLINE auto* in(const auto& array, int row) const {
    return p.of_query(array, s, head(row), first + row / heads);
  }
  INLINE auto* other_in(const auto& array, int key) const {
    return p.of_key(array, s, first_head / p.form.group, key);
  }

  // The others that any of these rows may see.
  INLINE Range others(Range rows) const { return p.keys_for(s, tokens(rows)); }
  INLINE bool is_clear(Range rows, Range keys) const { return p.is_clear(s, tokens(rows), keys); }
  INLINE auto mask(int row, int key) const {
    return p.mask(s.index, head(row), first + row / heads, key);
  }

  const Problem& p;
  Sequence s;
  int first;
  int first_head;
  int count;
};

// A tile whose rows are keys. The others are the queries of one head at a time.
template <class Problem, int keys>
struct KeyRows {
  static constexpr int most = keys;
  static constexpr bool masked = Problem::form.masked;

  INLINE KeyRows(const Problem& problem, int tile, int key_head)
      : KeyRows(problem, problem.key_tile(tile, keys), key_head) {}
  INLINE KeyRows(const Problem& problem, Tile tile, int key_head)
      : p(problem),
        s(p.sequence(tile.sequence)),
        first(tile.first),
        head(key_head * p.form.group),
        count(lesser(keys, s.key_room - first)) {}

  INLINE Range tokens(Range rows) const { return {first + rows.begin, first + rows.end}; }
  INLINE auto* in(const auto& array, int row) const {
    return p.of_key(array, s, head / p.form.group, first + row);
  }
  INLINE auto* other_in(const auto& array, int query) const {
    return p.of_query(array, s, head, query);
  }

  INLINE Range others(Range rows) const { return p.queries_for(s, tokens(rows)); }
  INLINE bool is_clear(Range rows, Range queries) const {
    return p.is_clear(s, queries, tokens(rows));
  }
  INLINE auto mask(int row, int query) const { return p.mask(s.index, head, query, first + row); }

  const Problem& p;
  Sequence s;
  int first;
  int head;  // Of the queries.
  int count;
};

// Where a block's others lie in one array. Null stands for a row of zeros. Packing needs nothing
// else of a problem, so all kernels of a source share its code.
template <class Element>
struct Addresses {
  // It asks for a later row too, since a long cache comes from memory a page at a time.
  template <int width>
  INLINE void load(int i, auto* to) const {
    if (const Element* later = rows[(i + run_length) % block]; later != nullptr) {
      for (int at = 0; at < width; at += 64 / sizeof(Element)) __builtin_prefetch(later + at);
    }
    load_row<width>(rows[i], to);
  }

  const Element* rows[block] = {};
  int count = 0;
};

// The others from `first` on. Those that no row of the tile sees are not read.
struct Block {
  int first;
  Range seen;

  template <class Element>
  INLINE Addresses<Element> in(const auto& rows, const Heads<const Element>& array) const {
    Addresses<Element> addresses{.count = seen.end - first};
    for (int other = seen.begin; other < seen.end; ++other)
      addresses.rows[other - first] = rows.other_in(array, other);
    return addresses;
  }
};

INLINE void for_each_block(const auto& rows, Range others, const auto& take) {
  const Range seen = overlap(rows.others({0, rows.count}), others);
  if (seen.end <= seen.begin) return;
  for (int first = seen.begin / block * block; first < seen.end; first += block)
    take(Block{first, overlap(seen, {first, first + block})});
}

// Some rows of a tile, and the whole runs of a block that they may see.
template <class T>
struct Strip {
  int first_row;
  int rows;
  Range others;                             // Within the block.
  bool clear;                               // Nothing is hidden, and nothing is added to a score.
  alignas(64) T biases[strip_rows][block];  // They are not set if it is clear.

  INLINE int runs() const { return (others.end - others.begin) / run_length; }

  INLINE const T* biases_of(int row) const {
    alignas(64) static constexpr T zeros[block] = {};
    return clear ? zeros : biases[row];
  }
};

template <class T, class Rows>
INLINE void write_biases(const Rows& rows, int row, int first, Range others, T* __restrict__ to) {
  const Range all = rows.others({row, row + 1});
  const Range seen = overlap({all.begin - first, all.end - first}, others);
  for_each_in_runs(others, [&](int i) {
    to[i] = (i >= seen.begin) & (i < seen.end) ? 0 : -math::infinity<T>();
  });
  if constexpr (Rows::masked) {
    for (int i = seen.begin; i < seen.end; ++i) to[i] = rows.mask(row, first + i);
  }
}

template <class T>
INLINE void for_each_strip(const auto& rows, const Block& others, const auto& take) {
  Strip<T> strip;
  for (int first = 0; first < rows.count; first += strip_rows) {
    const Range own{first, lesser(first + strip_rows, rows.count)};
    const Range seen = overlap(rows.others(own), others.seen);
    if (seen.end <= seen.begin) continue;
    const Range runs{seen.begin / run_length * run_length,
                     groups_of(run_length, seen.end) * run_length};
    strip.first_row = first;
    strip.rows = own.end - first;
    strip.others = {runs.begin - others.first, runs.end - others.first};
    strip.clear = rows.is_clear(own, runs);
    for (int row = 0; row < strip.rows && !strip.clear; ++row)
      write_biases(rows, first + row, others.first, strip.others, strip.biases[row]);
    take(strip);
  }
}

// Each of the others becomes a column.
template <int width, class Sums, class Element>
[[gnu::noinline]] void pack_as_columns(const Addresses<Element>& others,
                                       RightFactor<Sums, width, block>* to) {
  to->pack_columns(width, groups_of(run_length, others.count) * run_length,
                   [&](int i, auto* line) { others.template load<width>(i, line); });
}

// Each of the others becomes a term. If there is room for one more column, that is all ones.
template <int width, class Sums, int columns, class Element>
[[gnu::noinline]] void pack_as_terms(const Addresses<Element>& others,
                                     RightFactor<Sums, block, columns>* to) {
  to->pack_terms(others.count, columns, [&](int i, auto* line) {
    others.template load<width>(i, line);
    if constexpr (columns > width) line[width] = 1;
  });
}

// The dot products of a tile's rows with the others, a strip at a time.
template <class Sums, int most_rows, int width>
class Dots {
  using T = typename Sums::Number;

 public:
  INLINE Dots(const auto& rows, const auto& array) {
    rows_->pack_rows(rows.count, width,
                     [&](int row, T* to) { load_row<width>(rows.in(array, row), to); });
  }

  INLINE void meet(const auto& others) { pack_as_columns<width>(others, others_.get()); }

  // They last until the next call, and the caller may overwrite them.
  INLINE Pitched<T> of(const Strip<T>& strip) {
    add_product<Sums>(rows_->from(strip.first_row, 0), others_->from(0, strip.others.begin),
                      {dots_ + strip.others.begin, block},
                      {strip.rows, groups_of(run_length, width), strip.runs() * run_length},
                      /*fresh=*/true);
    return {dots_, block};
  }

 private:
  Scratch<LeftFactor<Sums, most_rows, width>> rows_;
  Scratch<RightFactor<Sums, width, block>> others_;
  alignas(64) T dots_[strip_rows * block];
};

// Adds the others' rows to a tile's sums, each times its weight. With `ones`, each has one more
// column, which is 1.
template <class Sums, int width, bool ones = false>
class Weighing {
  using T = typename Sums::Number;
  static constexpr int columns = ones ? width + 1 : width;

 public:
  INLINE void meet(const auto& others) {
    pack_as_terms<width>(others, others_.get());
    checked_ = false;
  }

  // `sums` are those of the strip's rows. The weight of a hidden pair must be 0.
  [[gnu::noinline]] void add(const Strip<T>& strip, Pitched<T> weights, const auto& others,
                             Pitched<T> sums) {
    const int run = strip.others.begin / run_length;
    for (int row = 0; row < strip.rows; ++row)
      weights_.set(row, run, run + strip.runs(), weights[row]);
    if (!strip.clear && !checked_) {
      finite_ = others_->is_finite(others.count, columns);
      checked_ = true;
    }
    if (!strip.clear && !finite_) return add_what_is_seen(strip, others, sums);
    add_product<Sums>(weights_.from(0, run), others_->from(run, 0), sums,
                      {strip.rows, strip.runs(), columns}, /*fresh=*/false);
  }

 private:
  // A weight of 0 would not hide an infinity or a NaN, so the others are packed for each row.
  template <class Element>
  void add_what_is_seen(const Strip<T>& strip, const Addresses<Element>& others, Pitched<T> sums) {
    const int run = strip.others.begin / run_length;
    for (int row = 0; row < strip.rows; ++row) {
      Addresses<Element> seen{.count = others.count};
      for (int i = strip.others.begin; i < strip.others.end; ++i) {
        if (strip.biases[row][i] != -math::infinity<T>()) seen.rows[i] = others.rows[i];
      }
      pack_as_terms<width>(seen, others_.get());
      add_product<Sums>(weights_.from(row, run), others_->from(run, 0), sums.from(row, 0),
                        {1, strip.runs(), columns}, /*fresh=*/false);
    }
    pack_as_terms<width>(others, others_.get());
  }

  LeftFactor<Sums, strip_rows, block> weights_;
  Scratch<RightFactor<Sums, block, columns>> others_;
  bool checked_;
  bool finite_;
};

// A sum for each of `width` columns of a tile's rows. They start at 0.
template <class T, int most_rows, int width>
class RowSums {
 public:
  static constexpr int pitch = groups_of(run_length, width) * run_length;

  explicit INLINE RowSums(int rows) {
    __builtin_memset(all_->rows, 0, rows * sizeof(all_->rows[0]));
  }

  INLINE T* operator[](int row) { return all_->rows[row]; }
  INLINE Pitched<T> from(int row) { return {all_->rows[row], pitch}; }

 private:
  struct All {
    alignas(64) T rows[most_rows][pitch];
  };
  Scratch<All> all_;
};

}  // namespace outlive::generated::attention::cpu
