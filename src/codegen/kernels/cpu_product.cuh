#pragma once

// One tile of a product on the CPU, a chain at a time. Each lane of a vector is one result, so the
// order is that of `exact` whatever the vectors' width.

#include "codegen/kernels/cpu_vector.cuh"

namespace outlive::generated {

constexpr int block_rows = vector_bytes == 64 ? 8 : 4;

// Adds one chain to `block_rows` rows of two vectors.
template <class T, int row_stride, int term_stride, int pitch>
[[gnu::noinline]] void add_chains(const T* a, const T* b, T* c, int terms, bool first) {
  Vector<T> sums[block_rows][2] = {};
  for (int term = 0; term < terms; ++term) {
    const auto* right = reinterpret_cast<const Vector<T>*>(b + term * pitch);
#pragma GCC unroll 8
    for (int row = 0; row < block_rows; ++row) {
      const T left = a[row * row_stride + term * term_stride];
      sums[row][0] = fused(left, right[0], sums[row][0]);
      sums[row][1] = fused(left, right[1], sums[row][1]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < 2 * block_rows; ++i) {
    Vector<T>& total = reinterpret_cast<Vector<T>*>(c + i / 2 * pitch)[i % 2];
    total = (first ? Vector<T>{} : total) + sums[i / 2][i % 2];
  }
}

// The rows of a, or the columns of b, that one task has.
template <class I>
struct Span {
  I first;
  int count;
};

// Up to `tile` rows of a or columns of b, which are fetched in runs of `lanes`.
template <int tile, int lanes, bool along_k>
struct OperandTile {
  static constexpr int size = tile;
  static constexpr int run = lanes;
  static constexpr bool by_terms = along_k;

  template <int outer_stride, int term_stride, class T, class I, class Fetch>
  static void pack(const Fetch& fetch, Span<I> span, I first_term, int terms, T* to) {
    const I first = span.first;
    const int count = span.count;
    if constexpr (!along_k) {
      for (int term = 0; term < terms; ++term) {
        for (int i = 0; i < count / lanes; ++i)
          fetch(first / lanes + i, first_term + term, to + term * term_stride + i * lanes);
      }
    } else if constexpr (term_stride == 1) {
      for (int outer = 0; outer < count; ++outer) {
        for (int i = 0; i < terms / lanes; ++i)
          fetch(first + outer, first_term / lanes + i, to + outer * outer_stride + i * lanes);
      }
    } else {
      int turned = 0;
      if constexpr (outer_stride == 1 && lanes % lanes_of<T> == 0) {
        for (; turned + lanes_of<T> <= count; turned += lanes_of<T>) {
          turn<T>(fetch, first + turned, first_term, terms, [&](int term, Vector<T> column) {
            vector_at(to + term * term_stride + turned) = column;
          });
        }
      }
      for (int i = 0; i < terms / lanes; ++i) {
        for (int outer = turned; outer < count; ++outer) {
          T run[lanes];
          fetch(first + outer, first_term / lanes + i, run);
          for (int lane = 0; lane < lanes; ++lane)
            to[(i * lanes + lane) * term_stride + outer] = run[lane];
        }
      }
    }
    // What lies past the edge is computed with, and a stray subnormal would be slow.
    for (int outer = count; outer < lesser(tile, (count + 31) / 32 * 32); ++outer) {
      for (int term = 0; term < terms; ++term) to[outer * outer_stride + term * term_stride] = 0;
    }
  }

  // Transposes as many rows as a vector has lanes, a square at a time and in registers. It calls
  // `take(term, vector)` for each term in order.
  template <class T, class I>
  static INLINE void turn(const auto& fetch, I first, I first_term, int terms, const auto& take) {
    constexpr int side = lanes_of<T>;
    for (int i = 0; i < terms / lanes; ++i) {
      alignas(64) T runs[side][lanes];
#pragma GCC unroll 16
      for (int row = 0; row < side; ++row) fetch(first + row, first_term / lanes + i, runs[row]);
      for (int lane = 0; lane < lanes; lane += side) {
        Vector<T> square[side];
#pragma GCC unroll 16
        for (int row = 0; row < side; ++row) square[row] = vector_at(runs[row] + lane);
        transpose(square);
#pragma GCC unroll 16
        for (int j = 0; j < side; ++j) take(i * lanes + lane + j, square[j]);
      }
    }
  }
};

// Hands the sums of a tile to `finish`, in runs of `lanes`.
template <int lanes, int pitch, class T, class I>
INLINE void finish_tile(Span<I> rows, Span<I> columns, const T* c, const auto& finish) {
  for (int i = 0; i < rows.count; ++i) {
    INDEPENDENT
    for (int j = 0; j < columns.count / lanes; ++j)
      finish(rows.first + i, columns.first / lanes + j, c + i * pitch + j * lanes);
  }
}

template <class T, class A, class B, int lanes, class I>
inline void multiply(Span<I> rows, Span<I> columns, I first_term, I last_term, const auto& fetch_a,
                     const auto& fetch_b, const auto& finish) {
  constexpr int chain = 256;
  constexpr int block_columns = 2 * vector_bytes / sizeof(T);
  // The gaps keep a column from falling into few sets of the cache.
  constexpr int pitch = B::size + 16;
  constexpr int row_stride = A::by_terms ? chain + 16 : 1;
  constexpr int term_stride = A::by_terms ? 1 : A::size + 16;
  alignas(64) T a[(A::size + 16) * (chain + 16)];
  alignas(64) T b[chain * pitch];
  alignas(64) T c[A::size * pitch];
  for (I term = first_term; term < last_term; term += chain) {
    const int terms = int(lesser<I>(chain, last_term - term));
    A::template pack<row_stride, term_stride>(fetch_a, rows, term, terms, a);
    B::template pack<1, pitch>(fetch_b, columns, term, terms, b);
    for (int j = 0; j < columns.count; j += block_columns) {
      for (int i = 0; i < rows.count; i += block_rows)
        add_chains<T, row_stride, term_stride, pitch>(a + i * row_stride, b + j, c + i * pitch + j,
                                                      terms, term == first_term);
    }
  }
  finish_tile<lanes, pitch>(rows, columns, c, finish);
}

// The same where both factors lie along the terms, and `a` may have few rows. Those would use a
// packed `b` too little, so it then multiplies `b` as it comes, and reads its rows from end to end.
template <class T, class A, class B, int lanes, class I>
inline void multiply_few(Span<I> rows, Span<I> columns, I first_term, I last_term,
                         const auto& fetch_a, const auto& fetch_b, const auto& finish) {
  constexpr int few = 4;
  constexpr int chain = 256;
  constexpr int depth = 16 * chain;  // So many terms of `a` are packed at once.
  constexpr int side = lanes_of<T>;
  if (rows.count > few || columns.count % side != 0)
    return multiply<T, A, B, lanes>(rows, columns, first_term, last_term, fetch_a, fetch_b, finish);
  alignas(64) T a[few * depth];
  alignas(64) T c[few * B::size] = {};
  for (I start = first_term; start < last_term; start += depth) {
    const int terms = int(lesser<I>(depth, last_term - start));
    OperandTile<few, A::run, true>::template pack<depth, 1>(fetch_a, rows, start, terms, a);
    for (int column = 0; column < columns.count; column += side) {
      for (int done = 0; done < terms; done += chain) {
        Vector<T> sums[few] = {};
        B::template turn<T>(fetch_b, I(columns.first + column), I(start + done),
                            lesser(chain, terms - done), [&](int term, Vector<T> right) {
#pragma GCC unroll 4
                              for (int row = 0; row < few; ++row)
                                sums[row] = fused(a[row * depth + done + term], right, sums[row]);
                            });
        for (int row = 0; row < few; ++row) vector_at(c + row * B::size + column) += sums[row];
      }
    }
  }
  finish_tile<lanes, B::size>(rows, columns, c, finish);
}

}  // namespace outlive::generated
