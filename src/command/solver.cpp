#include "command/solver.hpp"

#include <algorithm>

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

// As powers of two. LAPACK and cuSOLVER count elements and workspaces in 32 bits. A workspace holds
// up to 64 rows or columns; for a spectrum it holds a few whole matrices, and for singular vectors
// five squares of the shorter side.
constexpr int most_extent = 24;
constexpr int most_elements = 30;
constexpr int most_elements_for_spectrum = 29;
constexpr int most_singular_values = 14;

// A command's first operand, which sets the dtype, the batch and the extents of the others.
class Problem {
 public:
  Problem(const Recorder& recorder, const char* name, const View& a, int limit = most_elements)
      : recorder_(recorder), name_(name), a_(a), limit_(limit) {
    recorder.require_served(a.dtype());
    if (a.rank() != 2 && a.rank() != 3) {
      refuse("{}: {} must be a matrix or a batch of them, but has the shape {}", recorder.name(),
             name, a.shape());
    }
    within_limits(name, m(), n());
  }

  std::int64_t m() const { return a_.shape()[a_.rank() - 2]; }
  std::int64_t n() const { return a_.shape()[a_.rank() - 1]; }
  std::int64_t k() const { return std::min(m(), n()); }

  void square() const {
    if (m() != n()) {
      refuse("{}: {} must be square, but has the shape {}", recorder_.name(), name_, a_.shape());
    }
  }

  // `full` if that is the extent of `view` along one of its last two axes, and otherwise k.
  std::int64_t full_or_k(const View& view, std::size_t axis, std::int64_t full) const {
    return view.rank() == a_.rank() && view.shape()[view.rank() - 2 + axis] == full ? full : k();
  }

  void matrix(const char* name, const View& view, std::int64_t rows, std::int64_t columns) const {
    recorder_.require(name, view, a_.dtype(), in_batch({rows, columns}));
    within_limits(name, rows, columns);
  }

  void vector(const char* name, const View& view, DType dtype, std::int64_t length) const {
    recorder_.require(name, view, dtype, in_batch({length}));
  }

  void sides(const View& b, const View& x) const {
    if (b.rank() < a_.rank()) {
      vector("b", b, a_.dtype(), m());
      vector("x", x, a_.dtype(), n());
    } else {
      matrix("b", b, m(), b.shape()[b.rank() - 1]);
      matrix("x", x, n(), b.shape()[b.rank() - 1]);
    }
  }

  void hermitian(solver::Triangle triangle) const {
    square();
    recorder_.require_known("triangle", triangle, solver::Triangle::upper);
  }

  void spectrum(const View& values, const std::optional<View>& vectors) const {
    vector("values", values, real_of(a_.dtype()), n());
    if (vectors) matrix("vectors", *vectors, n(), n());
  }

 private:
  Shape in_batch(const Shape& extents) const {
    Shape shape;
    if (a_.rank() == 3) shape.push_back(a_.shape()[0]);
    for (const std::int64_t extent : extents) shape.push_back(extent);
    return shape;
  }

  void within_limits(const char* name, std::int64_t rows, std::int64_t columns) const {
    if (std::max(rows, columns) > 1 << most_extent || rows * columns > 1 << limit_) {
      raise(ErrorKind::unsupported,
            "{}: {} is {} by {}, but a matrix has at most 2^{} rows or columns and 2^{} elements",
            recorder_.name(), name, rows, columns, most_extent, limit_);
    }
  }

  const Recorder& recorder_;
  const char* name_;
  const View& a_;
  int limit_;
};

}  // namespace

void Definition<solver::Lu>::check(const Recorder& recorder, const solver::Lu& command) {
  const Problem problem(recorder, "a", command.a);
  problem.matrix("factors", command.factors, problem.m(), problem.n());
  problem.vector("pivots", command.pivots, DType::i32, problem.k());
}

void Definition<solver::LuSolve>::check(const Recorder& recorder, const solver::LuSolve& command) {
  const Problem problem(recorder, "factors", command.factors);
  problem.square();
  problem.vector("pivots", command.pivots, DType::i32, problem.n());
  problem.sides(command.b, command.x);
  recorder.require_known("known operation", command.operation, solver::Operation::adjoint);
}

void Definition<solver::Cholesky>::check(const Recorder& recorder,
                                         const solver::Cholesky& command) {
  const Problem problem(recorder, "a", command.a);
  problem.hermitian(command.triangle);
  problem.matrix("factor", command.factor, problem.n(), problem.n());
}

void Definition<solver::CholeskySolve>::check(const Recorder& recorder,
                                              const solver::CholeskySolve& command) {
  const Problem problem(recorder, "factor", command.factor);
  problem.hermitian(command.triangle);
  problem.sides(command.b, command.x);
}

void Definition<solver::Qr>::check(const Recorder& recorder, const solver::Qr& command) {
  const Problem problem(recorder, "a", command.a);
  const std::int64_t inner = problem.full_or_k(command.r, 0, problem.m());
  problem.matrix("r", command.r, inner, problem.n());
  if (command.q) problem.matrix("q", *command.q, problem.m(), inner);
}

void Definition<solver::LeastSquares>::check(const Recorder& recorder,
                                             const solver::LeastSquares& command) {
  Problem(recorder, "a", command.a).sides(command.b, command.x);
}

void Definition<solver::Svd>::check(const Recorder& recorder, const solver::Svd& command) {
  const Problem problem(recorder, "a", command.a, most_elements_for_spectrum);
  const std::int64_t m = problem.m();
  const std::int64_t n = problem.n();
  if (problem.k() > 1 << most_singular_values) {
    raise(ErrorKind::unsupported, "svd: a is {} by {}, but its shorter side is at most 2^{}", m, n,
          most_singular_values);
  }
  problem.vector("s", command.s, real_of(command.a.dtype()), problem.k());
  if (command.u) problem.matrix("u", *command.u, m, problem.full_or_k(*command.u, 1, m));
  if (command.vh) problem.matrix("vh", *command.vh, problem.full_or_k(*command.vh, 0, n), n);
}

void Definition<solver::Eigh>::check(const Recorder& recorder, const solver::Eigh& command) {
  const Problem problem(recorder, "a", command.a, most_elements_for_spectrum);
  problem.hermitian(command.triangle);
  problem.spectrum(command.values, command.vectors);
}

void Definition<solver::GeneralizedEigh>::check(const Recorder& recorder,
                                                const solver::GeneralizedEigh& command) {
  const Problem problem(recorder, "a", command.a, most_elements_for_spectrum);
  problem.hermitian(command.triangle);
  problem.matrix("b", command.b, problem.n(), problem.n());
  problem.spectrum(command.values, command.vectors);
}

void record(Program& program, const solver::Lu& command) { record_defined(program, command); }
void record(Program& program, const solver::LuSolve& command) { record_defined(program, command); }
void record(Program& program, const solver::Cholesky& command) { record_defined(program, command); }
void record(Program& program, const solver::CholeskySolve& command) {
  record_defined(program, command);
}
void record(Program& program, const solver::Qr& command) { record_defined(program, command); }
void record(Program& program, const solver::LeastSquares& command) {
  record_defined(program, command);
}
void record(Program& program, const solver::Svd& command) { record_defined(program, command); }
void record(Program& program, const solver::Eigh& command) { record_defined(program, command); }
void record(Program& program, const solver::GeneralizedEigh& command) {
  record_defined(program, command);
}

}  // namespace outlive::detail
