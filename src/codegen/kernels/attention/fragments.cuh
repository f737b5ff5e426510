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

// Whose scores a row holds.
struct Row {
  int head;
  int query;
};

// Adds `Problem::bias` to the scores of the keys from `first_key` on. The score of a hidden key
// becomes -inf, whatever it was.
template <class P, int size>
INLINE void hide(const P& problem, const Sequence& s, const Row (&rows)[2], int first_key,
                 f32 (&scores)[size]) {
  const f32 hidden = -math::infinity<f32>();
  const int mine = first_key + column_of(0);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const auto [head, query] = rows[half];
    const Range seen = P::keys_for(s, {query, query + 1});
    // Counted from this thread's first key, so that each is compared with a constant.
    const int begin = seen.begin - mine;
    const int end = seen.end - mine;
#pragma unroll
    for (int i = 0; i < size; ++i) {
      if (half_of(i) != half) continue;
      const int key = i / 4 * 8 + i % 2;
      const bool is_seen = key < end && (P::form.window == 0 || key >= begin);
      if constexpr (P::form.masked) {
        const f32 bias = is_seen ? problem.mask(s.index, head, query, mine + key) : hidden;
        scores[i] = bias == hidden ? hidden : scores[i] + bias;
      } else {
        scores[i] = is_seen ? scores[i] : hidden;
      }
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
