// LU and Cholesky, and their solves.

#include <algorithm>

#include "backend/solver/steps.hpp"

namespace outlive::detail::linalg {
namespace {

using Rule = CheckDiagonal::Rule;

// A factor as LAPACK can take it, which for a row-major one is as its transpose.
struct LapackFactor {
  LapackFactor(const Steps& steps, std::string_view name, const View& input, Part part)
      : transposed(!suits_lapack(input) && suits_lapack(input.transpose())),
        stored(transposed ? input.transpose() : input) {
    if (suits_lapack(stored)) {
      steps.inspect(name, input, {.part = part});
    } else {
      stored = steps.workspace(rows(input), columns(input));
      steps.load(name, input, stored, {.part = part});
    }
    steps.check_diagonal(stored, Rule::not_zero, steps.words(),
                         "the matrix is singular: diagonal element {index} of its factor is zero");
  }

  Triangle place_of(Triangle triangle) const {
    return (triangle == Triangle::lower) != transposed ? Triangle::lower : Triangle::upper;
  }

  bool transposed;
  View stored;
};

int* integers(const View& batch) { return reinterpret_cast<int*>(address(batch, 0)); }

}  // namespace

void compute(Routines& routines, const solver::Lu& command) {
  if (command.a.size() == 0) return;
  const Steps steps(routines, Opcode::lu, command.a);
  const View factors = steps.batch(command.factors);
  const int k = std::min(rows(factors), columns(factors));
  const View work = steps.workspace_for(factors);
  const View pivots = steps.workspace(k, 1, DType::i32);
  int* info = steps.words();
  steps.load("a", steps.batch(command.a), work);
  routines.getrf(work, pivots, info);
  steps.check_diagonal(work, Rule::not_zero, info,
                       "a is singular: diagonal element {index} of its factor is zero");
  steps.store(work, factors);
  routines.run(
      StorePivots{pivots.size(), k, integers(pivots), strided(steps.batch(command.pivots))});
}

// The rows are exchanged on the way in or out, so no library sees a pivot.
void compute(Routines& routines, const solver::LuSolve& command) {
  if (command.x.size() == 0) return;
  const Steps steps(routines, Opcode::lu_solve, command.factors);
  const View x = steps.batch(command.x);
  const int n = rows(x);
  int* order = integers(steps.workspace(n, 1, DType::i32));
  int* strays = steps.words();
  routines.run(
      FollowPivots{members(x) * n, n, strided(steps.batch(command.pivots)), order, strays});
  steps.check(strays, ErrorKind::invalid_data, "element {index} of pivots is no row of the matrix");

  const LapackFactor factor(steps, "factors", steps.batch(command.factors), Part::all);
  const bool plain = command.operation == Operation::none;
  Operation operation = command.operation;
  if (factor.transposed) operation = plain ? Operation::transpose : Operation::none;
  // BLAS cannot conjugate a matrix without transposing it, so both sides are conjugated instead.
  const bool conjugate = factor.transposed && command.operation == Operation::adjoint;
  const Triangular l{factor.stored, factor.place_of(Triangle::lower), operation, true};
  const Triangular u{factor.stored, factor.place_of(Triangle::upper), operation, false};

  const View work = plain ? steps.workspace_for(x) : steps.workspace(n, columns(x));
  steps.load("b", steps.batch(command.b), work,
             {.conjugate = conjugate, .to_rows = plain ? order : nullptr});
  routines.trsm(plain ? l : u, work);
  routines.trsm(plain ? u : l, work);
  steps.store(work, x, {.conjugate = conjugate, .from_rows = plain ? nullptr : order});
}

// cuSOLVER is far slower on an upper triangle than a transposition is. The upper factor of a matrix
// is the transpose of the lower factor of its transpose.
void compute(Routines& routines, const solver::Cholesky& command) {
  if (command.a.size() == 0) return;
  const Steps steps(routines, Opcode::cholesky, command.a);
  const auto lower = [&](const View& operand) {
    return steps.batch(command.triangle == Triangle::lower ? operand : operand.transpose());
  };
  const View factor = lower(command.factor);
  const View work = steps.workspace_for(factor);
  steps.cholesky("a", lower(command.a), work);
  if (address(work, 0) != address(factor, 0)) steps.store(work, factor, {.part = Part::lower});
}

void compute(Routines& routines, const solver::CholeskySolve& command) {
  if (command.x.size() == 0) return;
  const Steps steps(routines, Opcode::cholesky_solve, command.factor);
  const View x = steps.batch(command.x);
  const LapackFactor factor(steps, "factor", steps.batch(command.factor),
                            command.triangle == Triangle::lower ? Part::lower : Part::upper);
  const Triangle triangle = factor.place_of(command.triangle);
  const Triangular plain{factor.stored, triangle, Operation::none};
  const Triangular adjoint{factor.stored, triangle, Operation::adjoint};

  // A transposed factor is that of the conjugate matrix.
  const Treatment how{.conjugate = factor.transposed};
  const View work = steps.workspace_for(x);
  steps.load("b", steps.batch(command.b), work, how);
  routines.trsm(triangle == Triangle::lower ? plain : adjoint, work);
  routines.trsm(triangle == Triangle::lower ? adjoint : plain, work);
  steps.store(work, x, how);
}

}  // namespace outlive::detail::linalg
