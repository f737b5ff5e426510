#pragma once

// A warp's 16 rows of scores or sums, as `mma.sync` and `wgmma` both lay them out. A thread has a
// share of two rows, its halves, and the four lanes of a quad have those rows between them.

#include "codegen/kernels/attention/problem.cuh"
#include "codegen/kernels/mma.cuh"

namespace outlive::generated::attention {

inline constexpr bool is_exact = OUTLIVE_NUMERICS == 0;

// Where a thread's value `i` lies.
INLINE constexpr int half_of(int i) { return i / 2 % 2; }
INLINE int row_of(int half) { return threadIdx.x % 32 / 4 + 8 * half; }
INLINE int column_of(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

// The card's own 2^x, for the numerics that allow it.
INLINE f32 approximate_exp2(f32 x) {
#ifdef __CUDACC_RTC__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return __builtin_exp2f(x);
#endif
}

// What the rows of scores stand for. The columns stand for the other side.
enum class Side { queries, keys };

// Whose scores a row holds.
struct Row {
  int head;   // Of the queries.
  int query;  // Or the key, where rows are keys.
};

// Adds the mask to the scores of the columns from `first` on. Places outside the sequence read its
// last row or column. With no condition on them, the loads are all in flight together.
template <Side side, class P, int size>
INLINE void add_mask(const P& problem, const Sequence& s, const Row (&rows)[2], int first,
                     f32 (&scores)[size]) {
  const f32 hidden = -math::infinity<f32>();
  const int last_query = P::form.key_mask ? 0 : greater(s.queries - 1, 0);
  const int last_key = greater(s.keys - 1, 0);
#pragma unroll
  for (int i = 0; i < size; ++i) {
    const auto [head, row] = rows[half_of(i)];
    const u32 query = side == Side::queries ? row : first + column_of(i);
    const u32 key = side == Side::queries ? first + column_of(i) : row;
    const f32 bias =
        problem.mask(s.index, head, lesser<u32>(query, last_query), lesser<u32>(key, last_key));
    scores[i] = bias == hidden ? hidden : scores[i] + bias;
  }
}

// Adds `Problem::bias` to the scores of the columns from `first` on. The score of a hidden pair
// becomes -inf, whatever it was.
template <Side side = Side::queries, class P, int size>
INLINE void hide(const P& problem, const Sequence& s, const Row (&rows)[2], int first,
                 f32 (&scores)[size]) {
  constexpr bool of_keys = side == Side::keys;
  constexpr bool has_begin = P::form.window != 0 || (of_keys && P::form.causal);
  if constexpr (P::form.masked) add_mask<side>(problem, s, rows, first, scores);
  const int mine = first + column_of(0);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Range row{rows[half].query, rows[half].query + 1};
    const Range seen = of_keys ? P::queries_for(s, row) : P::keys_for(s, row);
    // Counted from this thread's first column, so that each is compared with a constant.
    const int begin = seen.begin - mine;
    const int end = seen.end - mine;
#pragma unroll
    for (int i = 0; i < size; ++i) {
      const int column = i / 4 * 8 + i % 2;
      const bool is_seen = column < end && (!has_begin || column >= begin);
      if (half_of(i) == half && !is_seen) scores[i] = -math::infinity<f32>();
    }
  }
}

// Each lane of a quad gets the word of its own number from all four.
INLINE Words<16> transposed_in_quad(Words<16> words) {
#pragma unroll
  for (int step = 1; step < 4; step *= 2) {
    const bool is_upper = (threadIdx.x & step) != 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if ((i & step) != 0) continue;
      const u32 got = __shfl_xor_sync(~0U, is_upper ? words.at[i] : words.at[i + step], step);
      words.at[i] = is_upper ? got : words.at[i];
      words.at[i + step] = is_upper ? words.at[i + step] : got;
    }
  }
  return words;
}

// Stores the first `columns` of one of this thread's rows, 16 bytes at a time, unless `row` is
// null. `word(i)` gives the values `i` and `i + 1`, rounded. It is asked for whole runs of 32
// columns. The whole warp calls it.
template <int columns, class T, class Word>
INLINE void store_row(T* row, int half, Word word) {
#pragma unroll
  for (int first = 0; first < columns; first += 32) {
    Words<16> words;
#pragma unroll
    for (int i = 0; i < 4; ++i) words.at[i] = word(first / 2 + 4 * i + 2 * half);
    words = transposed_in_quad(words);
    const int column = first + threadIdx.x % 4 * 8;
    if (row != nullptr && column < columns) *reinterpret_cast<Words<16>*>(row + column) = words;
  }
}

// Whether a stored row holds the NaN that rounding gives, which is not the `canonical` one. It may
// stem from something hidden, so the plain functions must compute that row again. The whole warp
// calls it.
template <int columns, class T>
INLINE bool is_suspect(const T* row) {
  bool found = false;
  for (int column = threadIdx.x % 32; column < columns; column += 32)
    found |= row[column].bits == 0x7fff;
  return __any_sync(~0U, found);
}

}  // namespace outlive::generated::attention
