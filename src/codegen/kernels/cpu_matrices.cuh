#pragma once

// Small matrices that are packed for the CPU's vectors, and their product. Their terms come in runs
// of 16. `Sums` is the arithmetic: `FusedSums` below, or `TensorSums` of cpu_tensor_core.cuh.

#include "codegen/kernels/cpu_vector.cuh"
#include "math/tensor_core.hpp"

namespace outlive::generated {

constexpr int run_length = math::tensor_run_length;

// Rows of things, which lie `pitch` things apart.
template <class T>
struct Pitched {
  T* first;
  int pitch;

  INLINE T* operator[](int row) const { return first + i64(row) * pitch; }
  INLINE Pitched from(int row, int column) const { return {(*this)[row] + column, pitch}; }
};

// Ordinary fused multiply-adds.
template <class T>
struct FusedSums {
  using Number = T;

  // One run of a row of the left factor, and one of a vector of the right factor's columns.
  struct alignas(64) Run {
    T values[run_length];
  };
  struct Runs {
    Vector<T> values[run_length];
  };

  // Derives from the values whatever else a run holds.
  static INLINE void complete(auto& /*run*/) {}

  // So many vectors of sums fit in registers.
  static constexpr int cells = vector_bytes == 64 ? 16 : 8;

  // Adds `runs` runs to a block of sums, or to zeros if it is `fresh`.
  template <int rows, int vectors>
  [[gnu::noinline]] static void add(Pitched<const Run> a, Pitched<const Runs> b, Pitched<T> c,
                                    int runs, bool fresh) {
    Vector<T> sums[rows * vectors] = {};
    for (int run = 0; run < runs; ++run) {
#pragma GCC unroll 2
      for (int term = 0; term < run_length; ++term) {
#pragma GCC unroll 16
        for (int i = 0; i < rows * vectors; ++i) {
          sums[i] =
              fused(a[i / vectors][run].values[term], b[i % vectors][run].values[term], sums[i]);
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < rows * vectors; ++i) {
      Vector<T>& total = vector_at(c[i / vectors] + i % vectors * lanes_of<T>);
      total = fresh ? sums[i] : total + sums[i];
    }
  }
};

// A few lines of a matrix on their way to being packed. `fill(line, to)` writes one line.
template <class T, int count, int most_length>
struct Lines {
  // The gap keeps a column from falling into few sets of the cache.
  alignas(64) T numbers[count][(groups_of(run_length, most_length) | 1) * run_length];

  // Lines from `end` on are zeros, and so is the rest of each line's last run.
  INLINE void read(int first, int end, int length, const auto& fill) {
    for (int i = 0; i < count; ++i) {
      const bool exists = first + i < end;
      for (int at = exists ? length / run_length * run_length : 0; at < length; at += run_length)
        __builtin_memset(numbers[i] + at, 0, run_length * sizeof(T));
      if (exists) fill(first + i, numbers[i]);
    }
  }

  // Calls `take(i, vector)` with each column of the square that starts here.
  INLINE void columns(int line, int column, const auto& take) {
    Vector<T> square[lanes_of<T>];
#pragma GCC unroll 16
    for (int i = 0; i < lanes_of<T>; ++i) square[i] = vector_at(numbers[line + i] + column);
    transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < lanes_of<T>; ++i) take(i, square[i]);
  }
};

template <class Sums, int most_rows, int most_terms>
struct LeftFactor {
  using T = typename Sums::Number;
  static constexpr int lanes = lanes_of<T>;
  static constexpr int pitch = groups_of(run_length, most_terms) | 1;

  typename Sums::Run runs[groups_of(lanes, most_rows) * lanes * pitch];

  INLINE Pitched<const typename Sums::Run> from(int row, int run) const {
    return {runs + row * pitch + run, pitch};
  }

  INLINE void set(int row, int first_run, int end_run, const T* terms) {
    for (int run = first_run; run < end_run; ++run) {
      auto& packed = runs[row * pitch + run];
      __builtin_memcpy(packed.values, terms + run * run_length, sizeof(packed.values));
      Sums::complete(packed);
    }
  }

  // `fill(row, to)` writes the terms of a row.
  INLINE void pack_rows(int rows, int terms, const auto& fill) {
    Lines<T, 1, most_terms> line;
    for (int row = 0; row < rows; ++row) {
      line.read(row, rows, terms, fill);
      set(row, 0, groups_of(run_length, terms), line.numbers[0]);
    }
  }

  // `fill(term, to)` writes one term of each row.
  INLINE void pack_terms(int rows, int terms, const auto& fill) {
    Lines<T, run_length, most_rows> lines;
    for (int run = 0; run * run_length < terms; ++run) {
      lines.read(run * run_length, terms, rows, fill);
      for (int row = 0; row < rows; row += lanes) {
        for (int term = 0; term < run_length; term += lanes) {
          lines.columns(term, row, [&](int i, Vector<T> column) {
            vector_at(runs[(row + i) * pitch + run].values + term) = column;
          });
        }
      }
      for (int row = 0; row < rows; ++row) Sums::complete(runs[row * pitch + run]);
    }
  }
};

template <class Sums, int most_terms, int most_columns>
struct RightFactor {
  using T = typename Sums::Number;
  static constexpr int lanes = lanes_of<T>;
  static constexpr int pitch = groups_of(run_length, most_terms) | 1;

  typename Sums::Runs runs[groups_of(lanes, most_columns) * pitch];

  INLINE Pitched<const typename Sums::Runs> from(int run, int column) const {
    return {runs + column / lanes * pitch + run, pitch};
  }

  // `fill(term, to)` writes one term of each column.
  INLINE void pack_terms(int terms, int columns, const auto& fill) {
    Lines<T, run_length, most_columns> lines;
    for (int run = 0; run * run_length < terms; ++run) {
      lines.read(run * run_length, terms, columns, fill);
      for (int column = 0; column < columns; column += lanes) {
        auto& packed = runs[column / lanes * pitch + run];
#pragma GCC unroll 16
        for (int term = 0; term < run_length; ++term)
          packed.values[term] = vector_at(lines.numbers[term] + column);
        Sums::complete(packed);
      }
    }
  }

  // `fill(column, to)` writes the terms of a column.
  INLINE void pack_columns(int terms, int columns, const auto& fill) {
    Lines<T, lanes, most_terms> lines;
    for (int column = 0; column < columns; column += lanes) {
      lines.read(column, columns, terms, fill);
      for (int run = 0; run * run_length < terms; ++run) {
        auto& packed = runs[column / lanes * pitch + run];
        for (int term = 0; term < run_length; term += lanes) {
          lines.columns(0, run * run_length + term,
                        [&](int i, Vector<T> each) { packed.values[term + i] = each; });
        }
        Sums::complete(packed);
      }
    }
  }

  // Whether no number that was packed is infinite or a NaN.
  INLINE bool is_finite(int terms, int columns) const {
    decltype(Vector<T>{} != 0) found{};
    for (int vector = 0; vector * lanes < columns; ++vector) {
      for (int run = 0; run * run_length < terms; ++run) {
        for (const Vector<T>& each : runs[vector * pitch + run].values) found |= each * 0 != 0;
      }
    }
    return fold_lanes(found, [](auto a, auto b) { return a | b; }) == 0;
  }
};

// The size of a product of packed factors.
struct Sizes {
  int rows;
  int runs;
  int columns;
};

// Covers a product with blocks of this size, and its last columns with narrower ones.
template <class Sums, int rows, int vectors>
INLINE void add_blocks(Pitched<const typename Sums::Run> a, Pitched<const typename Sums::Runs> b,
                       Pitched<typename Sums::Number> c, Sizes sizes, bool fresh, int vector = 0) {
  constexpr int lanes = lanes_of<typename Sums::Number>;
  for (; vector + vectors <= groups_of(lanes, sizes.columns); vector += vectors) {
    for (int row = 0; row + rows <= sizes.rows; row += rows) {
      Sums::template add<rows, vectors>(a.from(row, 0), b.from(vector, 0),
                                        c.from(row, vector * lanes), sizes.runs, fresh);
    }
  }
  if constexpr (vectors > 1) add_blocks<Sums, rows, vectors / 2>(a, b, c, sizes, fresh, vector);
}

// Adds a b to c, or to zeros if it is `fresh`. Each row of c is aligned, and is whole vectors long.
template <class Sums>
[[gnu::noinline]] void add_product(Pitched<const typename Sums::Run> a,
                                   Pitched<const typename Sums::Runs> b,
                                   Pitched<typename Sums::Number> c, Sizes sizes, bool fresh) {
  add_blocks<Sums, 4, Sums::cells / 4>(a, b, c, sizes, fresh);
  const int done = sizes.rows / 4 * 4;
  sizes.rows -= done;
  add_blocks<Sums, 1, 4>(a.from(done, 0), b, c.from(done, 0), sizes, fresh);
}

}  // namespace outlive::generated
