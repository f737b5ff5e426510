// Plain loops. Each sum is one thread's, in the order of the entries, so the number of threads does
// not change a bit.

#include <algorithm>
#include <complex>

#include "backend/cpu/blas_loops.hpp"
#include "backend/cpu/libraries.hpp"
#include "backend/cpu/parallel.hpp"
#include "backend/cpu/stream.hpp"
#include "backend/sparse_operands.hpp"

namespace outlive::detail::cpu {
namespace {

// Calls `step(row)` for each row, on all cores. An entry takes about `cost` steps.
void for_each_row(const Sparse& matrix, std::int64_t cost, const auto& step) {
  const std::int64_t per_row = 1 + matrix.entries / std::max(matrix.rows, 1LL);
  parallel_for(matrix.rows, per_row * std::min<std::int64_t>(cost, 1 << 16),
               [&](std::int64_t first, std::int64_t last) {
                 for (std::int64_t row = first; row < last; ++row) step(row);
               });
}

// Calls `step(entry, column)` for each entry of a row.
void for_each_entry(const Sparse& matrix, std::int64_t row, const auto& step) {
  const std::int64_t last = matrix.offsets[row + 1];
  for (std::int64_t entry = matrix.offsets[row]; entry < last; ++entry) {
    step(entry, matrix.columns[entry]);
  }
}

template <class T>
void compute(const Spmm& command) {
  const Sparse a = in_memory(command.a);
  const Strided b = strided(command.b);
  const Strided c = strided(command.c);
  const T alpha = value_of(command.alpha).to<T>();
  const T beta = value_of(command.beta).to<T>();
  for_each_row(a, c.columns, [&](std::int64_t row) {
    if (c.columns == 1) return multiply_strip<1>(a, b, c, alpha, beta, row, 0, 1);
    constexpr int strip = 8;
    for (std::int64_t first = 0; first < c.columns; first += strip) {
      multiply_strip<strip>(a, b, c, alpha, beta, row, first, 1);
    }
  });
}

template <class T>
void compute(const Spgemm& command) {
  const Sparse a = in_memory(command.a);
  const Sparse b = in_memory(command.b);
  const Sparse c = in_memory(command.c);
  for_each_row(a, 1 + b.entries / std::max(b.rows, 1LL),
               [&](std::int64_t row) { multiply_row<T>(a, b, c, row, 0, 1, [] {}); });
}

template <class T>
void compute(const Sddmm& command) {
  const Strided a = strided(command.a);
  const Strided b = strided(command.b);
  const Sparse c = in_memory(command.c);
  const T alpha = value_of(command.alpha).to<T>();
  const T beta = value_of(command.beta).to<T>();
  for_each_row(c, a.columns, [&](std::int64_t row) {
    for_each_entry(c, row, [&](auto entry, auto column) {
      T sum{};
      for (std::int64_t k = 0; k < a.columns; ++k) sum += a.at<T>(row, k) * b.at<T>(k, column);
      c.set(entry, beta == T() ? alpha * sum : alpha * sum + beta * c.get<T>(entry));
    });
  });
}

// Solves for the columns from `first` up to `last`.
template <class T>
void substitute(const TriangularSolve& command, std::int64_t first, std::int64_t last) {
  const Sparse a = in_memory(command.a);
  const Strided b = strided(command.b);
  const Strided x = strided(command.x);
  const bool lower = command.triangle == blas::Triangle::lower;
  for (std::int64_t step = 0; step < a.rows; ++step) {
    const std::int64_t row = lower ? step : a.rows - 1 - step;
    for (auto j = first; j < last; ++j) x.at<T>(row, j) = b.at<T>(row, j);
    for_each_entry(a, row, [&](auto entry, auto k) {
      if (lower ? k >= row : k <= row) return;
      const T factor = a.get<T>(entry);
      for (auto j = first; j < last; ++j) x.at<T>(row, j) -= factor * x.at<T>(k, j);
    });
    if (command.unit_diagonal) continue;
    const T diagonal = a.diagonal<T>(row);
    for (auto j = first; j < last; ++j) x.at<T>(row, j) /= diagonal;
  }
}

template <class T>
void compute(const TriangularSolve& command) {
  const Sparse a = in_memory(command.a);
  for (std::int64_t row = 0; !command.unit_diagonal && row < a.rows; ++row) {
    if (a.diagonal<T>(row) == T()) throw singular_triangle.error(0, row + 1);
  }
  parallel_for(strided(command.x).columns, a.rows + a.entries,
               [&](std::int64_t first, std::int64_t last) { substitute<T>(command, first, last); });
}

template <class T>
void compute(const ToDense& command) {
  const Sparse from = in_memory(command.from);
  const Strided to = strided(command.to);
  for_each_row(from, to.columns, [&](std::int64_t row) {
    for (std::int64_t column = 0; column < to.columns; ++column) to.at<T>(row, column) = T();
    for_each_entry(from, row,
                   [&](auto entry, auto column) { to.at<T>(row, column) = from.get<T>(entry); });
  });
}

template <class T>
void compute(const FromDense& command) {
  const Strided from = strided(command.from);
  const Sparse to = in_memory(command.to);
  for_each_row(to, 1, [&](std::int64_t row) {
    for_each_entry(to, row,
                   [&](auto entry, auto column) { to.set(entry, from.at<T>(row, column)); });
  });
}

class SparseActor final
    : public Serves<SparseActor, Spmv, Spmm, Spgemm, Sddmm, TriangularSolve, ToDense, FromDense> {
 public:
  static void run(const Spmm& command, const Call& call) { post(command, command.c, call); }
  static void run(const Spgemm& command, const Call& call) {
    post(command, command.c.values, call);
  }
  static void run(const Sddmm& command, const Call& call) { post(command, command.a, call); }
  static void run(const TriangularSolve& command, const Call& call) {
    post(command, command.x, call);
  }
  static void run(const ToDense& command, const Call& call) { post(command, command.to, call); }
  static void run(const FromDense& command, const Call& call) { post(command, command.from, call); }

 private:
  static void post(const auto& command, const View& any_operand, const Call& call) {
    ThreadStream::run(call, [command, dtype = any_operand.dtype()] {
      switch (dtype) {
        case DType::f32: return compute<float>(command);
        case DType::f64: return compute<double>(command);
        case DType::complex64: return compute<std::complex<float>>(command);
        default: return compute<std::complex<double>>(command);
      }
    });
  }
};

}  // namespace

std::unique_ptr<LibraryActor> start_sparse() { return std::make_unique<SparseActor>(); }

}  // namespace outlive::detail::cpu
