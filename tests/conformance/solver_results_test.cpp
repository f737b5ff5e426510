#include <algorithm>

#include <outlive/solver.hpp>

#include "conformance/solver_reference.hpp"

namespace outlive::test::reference {
namespace {

using solver::Operation;
using solver::Triangle;
using Sizes = std::vector<Trial::Size>;

constexpr int one = Trial::unbatched;

class SolverResults : public OnEachBackend {
 protected:
  // The sizes lie on both sides of each switch of algorithm. Small ones are tried several times,
  // since layouts and options are drawn.
  static void try_each(void (*check)(Trial&), bool square) {
    Sizes sizes{{one, 1, 1}, {one, 2, 2}, {one, 7, 7}, {1, 4, 4},     {3, 1, 1},  {5, 3, 3},
                {3, 17, 17}, {2, 32, 32}, {3, 33, 33}, {one, 45, 45}, {2, 70, 70}};
    if (!square) {
      sizes.insert(sizes.end(), {{one, 6, 1},
                                 {one, 1, 6},
                                 {one, 9, 4},
                                 {one, 4, 9},
                                 {3, 8, 5},
                                 {3, 5, 8},
                                 {2, 50, 19},
                                 {2, 19, 50}});
    }
    try_sizes(check, sizes);
  }

  static void try_large(void (*check)(Trial&), bool square) {
    const int n = on_gpu() ? 260 : 131;
    Sizes sizes{{one, n, n}};
    if (!square) sizes = {{one, n, n / 2 + 9}, {one, n / 2 + 1, n}};
    if (on_gpu()) sizes.push_back({5, 130, 130});
    try_sizes(check, sizes);
    if (on_gpu()) try_sizes(check, {{one, 1030, 1030}}, {DType::f32});
  }

  static void try_sizes(void (*check)(Trial&), const Sizes& sizes,
                        const std::vector<DType>& dtypes = {DType::f32, DType::f64,
                                                            DType::complex64, DType::complex128}) {
    Operands operands(shared(), 1);
    for (const Trial::Size size : sizes) {
      for (const DType dtype : dtypes) {
        for (int round = 0; round < (size.m * size.n < 50 ? 3 : 1); ++round) {
          SCOPED_TRACE(to_string(Shape{size.batch, size.m, size.n}) +
                       std::string(to_string(dtype)));
          Trial trial(operands, dtype, size);
          check(trial);
        }
      }
    }
  }
};
OUTLIVE_ON_EACH_BACKEND(SolverResults);

int any_width(Trial& trial) { return trial.flip() ? 3 : trial.flip() ? 17 : Trial::vector; }
Triangle any_triangle(Trial& trial) { return trial.flip() ? Triangle::lower : Triangle::upper; }
bool outside(Triangle triangle, int i, int j) {
  return triangle == Triangle::lower ? i < j : i > j;
}

// Enough on the diagonal for a condition number under 8.
long double dominant(const Trial& trial) { return 4 * std::ceil(std::sqrt(trial.m + trial.n)); }

std::vector<Matrix> hermitian(Trial& trial, long double boost) {
  const std::vector<Matrix> drawn = trial.drawn(trial.n, trial.n, boost);
  return trial.each([&](int member) {
    const Matrix& a = drawn[member];
    return Matrix(a.rows, a.rows, [&](int i, int j) {
      return i == j ? a(i, i).real() : i > j ? a(i, j) : std::conj(a(j, i));
    });
  });
}

// With NaN in all that must not be read.
View one_triangle(Trial& trial, const std::vector<Matrix>& batch, Triangle triangle,
                  bool real_diagonal = true) {
  return trial.input(trial.each([&](int member) {
    return Matrix(trial.n, trial.n, [&](int i, int j) {
      if (i == j && real_diagonal) return Wide(batch[member](i, i).real(), NAN);
      return outside(triangle, i, j) ? NAN : batch[member](i, j);
    });
  }));
}

void expect_zeros_outside(Triangle triangle, const Matrix& a) {
  EXPECT_EQ(norm(Matrix(a.rows, a.columns,
                        [&](int i, int j) { return outside(triangle, i, j) ? a(i, j) : 0; })),
            0);
}

void expect_sorted(const Matrix& column, bool descending) {
  EXPECT_TRUE(std::ranges::is_sorted(
      column.values, {}, [&](Wide value) { return descending ? -value.real() : value.real(); }));
}

void check_solve(Trial& trial, const std::vector<Matrix>& a,
                 const std::function<bool(const View&, const View&)>& solve) {
  const int width = any_width(trial);
  const std::vector<Matrix> b = trial.drawn(trial.n, width);
  const View to = trial.output(trial.n, width);
  if (!solve(trial.input(b, width == Trial::vector), to)) return;
  for (int i = 0; const Matrix& x : trial.read(to)) {
    trial.expect_small("a x - b", distance({a[i], x}, {b[i]}), norm(a[i]) * norm(x));
    ++i;
  }
}

void expect_lu(const Trial& trial, Matrix a, const Matrix& factors, const Matrix& pivots) {
  for (int i = 0; i < trial.k; ++i) {
    const auto other = static_cast<int>(pivots(i, 0).real());
    ASSERT_TRUE(other >= i && other < trial.m) << "pivot " << i << " is " << other;
    for (int j = 0; j < trial.n; ++j) {
      std::swap(a.values[i * trial.n + j], a.values[other * trial.n + j]);
    }
  }
  const Matrix l(trial.m, trial.k,
                 [&](int i, int j) { return i > j ? factors(i, j) : Wide(i == j ? 1 : 0); });
  const Matrix u(trial.k, trial.n, [&](int i, int j) { return i <= j ? factors(i, j) : 0; });
  trial.expect_small("l u - p a", distance({l, u}, {a}), norm(a));
  // A pivot has the greatest |re| + |im| of its column.
  const long double most = (trial.complex() ? 2 : 1) * (1 + trial.envelope);
  EXPECT_TRUE(std::ranges::all_of(l.values, [&](Wide each) { return std::norm(each) <= most; }));
}

void check_lu(Trial& trial) {
  const std::vector<Matrix> a = trial.drawn(trial.m, trial.n);
  const solver::Lu lu{trial.input(a), trial.output(trial.m, trial.n),
                      trial.output(trial.k, Trial::vector, DType::i32)};
  if (!trial.run(lu)) return;
  const std::vector<Matrix> factors = trial.read(lu.factors);
  const std::vector<Matrix> pivots = trial.read(lu.pivots);
  for (int i = 0; i < trial.members; ++i) expect_lu(trial, a[i], factors[i], pivots[i]);
  if (trial.m != trial.n) return;
  const View stored = trial.input(factors);
  for (const Operation operation : {Operation::none, Operation::transpose, Operation::adjoint}) {
    SCOPED_TRACE(static_cast<int>(operation));
    const std::vector<Matrix> operated = trial.each([&](int member) {
      if (operation == Operation::none) return a[member];
      if (operation == Operation::adjoint) return adjoint(a[member]);
      return Matrix(trial.n, trial.n, [&](int i, int j) { return a[member](j, i); });
    });
    check_solve(trial, operated, [&](const View& b, const View& x) {
      return trial.run(solver::LuSolve{stored, lu.pivots, b, x, operation});
    });
  }
}

void check_cholesky(Trial& trial) {
  const std::vector<Matrix> a = hermitian(trial, dominant(trial));
  for (const Triangle triangle : {Triangle::lower, Triangle::upper}) {
    const solver::Cholesky cholesky{one_triangle(trial, a, triangle),
                                    trial.output(trial.n, trial.n), triangle};
    if (!trial.run(cholesky)) return;
    const std::vector<Matrix> factors = trial.read(cholesky.factor);
    for (int i = 0; i < trial.members; ++i) {
      expect_zeros_outside(triangle, factors[i]);
      const Matrix l = triangle == Triangle::lower ? factors[i] : adjoint(factors[i]);
      trial.expect_small("l l^H - a", distance({l, adjoint(l)}, {a[i]}), norm(a[i]));
    }
    check_solve(trial, a, [&](const View& b, const View& x) {
      return trial.run(
          solver::CholeskySolve{one_triangle(trial, factors, triangle, false), b, x, triangle});
    });
  }
}

void check_qr(Trial& trial) {
  const std::vector<Matrix> a = trial.drawn(trial.m, trial.n);
  const int inner = trial.flip() ? trial.k : trial.m;
  const solver::Qr qr{trial.input(a), trial.output(trial.m, inner), trial.output(inner, trial.n)};
  const solver::Qr without_q{.a = qr.a, .r = trial.output(inner, trial.n)};
  if (!trial.run(qr) || !trial.run(without_q)) return;
  const std::vector<Matrix> q = trial.read(*qr.q);
  const std::vector<Matrix> r = trial.read(qr.r);
  const std::vector<Matrix> r_alone = trial.read(without_q.r);
  for (int i = 0; i < trial.members; ++i) {
    expect_zeros_outside(Triangle::upper, r[i]);
    trial.expect_orthonormal("q", q[i]);
    trial.expect_small("q r - a", distance({q[i], r[i]}, {a[i]}), norm(a[i]));
    trial.expect_small("r alone", norm(r_alone[i] - r[i]), norm(a[i]));
  }
}

void check_least_squares(Trial& trial) {
  const int width = any_width(trial);
  const bool wide = trial.m < trial.n;
  const std::vector<Matrix> a = trial.drawn(trial.m, trial.n, dominant(trial));
  const std::vector<Matrix> y = trial.drawn(trial.m, width);
  // The least solution is the one in the span of the rows.
  const std::vector<Matrix> b =
      wide ? trial.each([&](int i) { return a[i] * (adjoint(a[i]) * y[i]); }) : y;
  const solver::LeastSquares command{trial.input(a), trial.input(b, width == Trial::vector),
                                     trial.output(trial.n, width)};
  if (!trial.run(command)) return;
  for (int i = 0; const Matrix& x : trial.read(command.x)) {
    if (wide) {
      trial.expect_small("x", norm(x - adjoint(a[i]) * y[i]), norm(x));
    } else {
      const long double scale = norm(a[i]) / std::sqrt(trial.n);
      trial.expect_small("a^H (a x - b)", norm(adjoint(a[i]) * (a[i] * x - b[i])),
                         scale * (scale * norm(x) + norm(b[i])));
    }
    ++i;
  }
}

void check_svd_of(Trial& trial, const std::vector<Matrix>& a) {
  const bool full = trial.flip();
  const auto values = [&] { return trial.output(trial.k, Trial::vector, trial.real()); };
  const solver::Svd svd{trial.input(a), trial.output(trial.m, full ? trial.m : trial.k), values(),
                        trial.output(full ? trial.n : trial.k, trial.n)};
  const solver::Svd values_only{.a = svd.a, .s = values()};
  if (!trial.run(svd) || !trial.run(values_only)) return;
  const std::vector<Matrix> u = trial.read(*svd.u);
  const std::vector<Matrix> s = trial.read(svd.s);
  const std::vector<Matrix> vh = trial.read(*svd.vh);
  const std::vector<Matrix> s_alone = trial.read(values_only.s);
  for (int i = 0; i < trial.members; ++i) {
    expect_sorted(s[i], true);
    expect_sorted(s_alone[i], true);
    EXPECT_GE(s[i].values.back().real(), 0);
    trial.expect_orthonormal("u", u[i]);
    trial.expect_orthonormal("v", adjoint(vh[i]));
    const std::vector product{corner(u[i], trial.m, trial.k), diagonal(s[i]),
                              corner(vh[i], trial.k, trial.n)};
    trial.expect_small("u s vh - a", distance(product, {a[i]}), norm(a[i]));
    trial.expect_small("s alone", norm(s_alone[i] - s[i]), norm(a[i]));
  }
}

void check_svd(Trial& trial) { check_svd_of(trial, trial.drawn(trial.m, trial.n)); }

// Without b, the ordinary problem.
void check_eigh_of(Trial& trial, const std::vector<Matrix>& a, const std::vector<Matrix>& b = {}) {
  const Triangle triangle = any_triangle(trial);
  const View from_a = one_triangle(trial, a, triangle);
  const View from_b = b.empty() ? View() : one_triangle(trial, b, triangle);
  const auto solve = [&](const std::optional<View>& vectors) {
    const View values = trial.output(trial.n, Trial::vector, trial.real());
    const bool done =
        b.empty() ? trial.run(solver::Eigh{from_a, values, vectors, triangle})
                  : trial.run(solver::GeneralizedEigh{from_a, from_b, values, vectors, triangle});
    return done ? trial.read(values) : std::vector<Matrix>();
  };
  const View vectors = trial.output(trial.n, trial.n);
  const std::vector<Matrix> values = solve(vectors);
  const std::vector<Matrix> values_alone = solve({});
  if (values.empty() || values_alone.empty()) return;
  const Matrix unit = identity(trial.n);
  for (int i = 0; const Matrix& v : trial.read(vectors)) {
    const Matrix& metric = b.empty() ? unit : b[i];
    expect_sorted(values[i], false);
    trial.expect_small("v^H b v", distance({adjoint(v), metric, v}, {unit}), norm(unit));
    trial.expect_small("a v - b v w", distance({a[i], v}, {metric, v, diagonal(values[i])}),
                       norm(a[i]) * norm(v) / norm(unit));
    trial.expect_small("values alone", norm(values_alone[i] - values[i]), norm(values[i]));
    ++i;
  }
}

void check_eigh(Trial& trial) { check_eigh_of(trial, hermitian(trial, 0)); }

void check_generalized_eigh(Trial& trial) {
  const std::vector<Matrix> a = hermitian(trial, 0);
  check_eigh_of(trial, a, hermitian(trial, dominant(trial)));
}

// Zeros, ones, the identity, and elements whose squares overflow or vanish.
void check_degenerate(Trial& trial) {
  const std::vector<Matrix> drawn = hermitian(trial, 0);
  const int far = trial.real() == DType::f32 ? 100 : 900;
  for (int kind = 0; kind < 5; ++kind) {
    SCOPED_TRACE(kind);
    const std::vector<Matrix> a = trial.each([&](int member) {
      return Matrix(trial.n, trial.n, [&](int i, int j) {
        const Wide each = drawn[member](i, j);
        return std::array<Wide, 5>{0, 1, i == j ? 1 : 0, each * std::ldexp(1.0L, far),
                                   each * std::ldexp(1.0L, -far)}[(kind + member) % 5];
      });
    });
    check_svd_of(trial, a);
    check_eigh_of(trial, a);
  }
}

TEST_P(SolverResults, LuAndItsSolves) { try_each(check_lu, false); }
TEST_P(SolverResults, CholeskyAndItsSolve) { try_each(check_cholesky, true); }
TEST_P(SolverResults, Qr) { try_each(check_qr, false); }
TEST_P(SolverResults, LeastSquares) { try_each(check_least_squares, false); }
TEST_P(SolverResults, Svd) { try_each(check_svd, false); }
TEST_P(SolverResults, Eigh) { try_each(check_eigh, true); }
TEST_P(SolverResults, GeneralizedEigh) { try_each(check_generalized_eigh, true); }

TEST_P(SolverResults, LargeLu) {
  try_large(check_lu, true);
  try_sizes(check_lu, {{one, 150, 70}, {one, 70, 150}}, {DType::complex64});
}
TEST_P(SolverResults, LargeCholesky) { try_large(check_cholesky, true); }
TEST_P(SolverResults, LargeQr) { try_large(check_qr, false); }
TEST_P(SolverResults, LargeLeastSquares) { try_large(check_least_squares, false); }
TEST_P(SolverResults, LargeSvd) { try_large(check_svd, false); }
TEST_P(SolverResults, LargeEigh) { try_large(check_eigh, true); }
TEST_P(SolverResults, LargeGeneralizedEigh) { try_large(check_generalized_eigh, true); }

TEST_P(SolverResults, SpectraOfDegenerateAndExtremeMatrices) {
  try_sizes(check_degenerate, {{one, 8, 8}, {5, 8, 8}, {2, 36, 36}});
}

}  // namespace
}  // namespace outlive::test::reference
