// QR, and least squares by it.

#include <algorithm>
#include <cmath>

#include "backend/solver/steps.hpp"

namespace outlive::detail::linalg {
namespace {

// Rounding leaves a dependent column about this far, for its size, from the span of the others.
double rank_tolerance(DType dtype, int length) {
  return 8 * std::sqrt(length) * (real_of(dtype) == DType::f32 ? 0x1p-24 : 0x1p-53);
}

}  // namespace

void compute(Routines& routines, const solver::Qr& command) {
  const Steps steps(routines, Opcode::qr, command.a);
  const View a = steps.batch(command.a);
  const std::optional<View> q = command.q ? std::optional(steps.batch(*command.q)) : std::nullopt;
  if (a.size() == 0) {
    if (q) steps.set(*q, Part::identity);
    return;
  }
  const int m = rows(a);
  const int n = columns(a);
  // The reflectors turn into q where they lie.
  const View work = q && columns(*q) >= n ? steps.workspace_for(*q) : steps.workspace(m, n);
  const View reflectors = work.slice(2, 0, n);
  const View tau = steps.workspace(std::min(m, n), 1);
  const int* exponents = steps.load_normalized("a", a, reflectors);
  routines.geqrf(reflectors, tau);
  steps.store(reflectors, steps.batch(command.r), {.part = Part::upper, .exponents = exponents});
  if (!q) return;
  steps.set(work.slice(2, n, columns(work)), Part::none);
  routines.orgqr(work.slice(2, 0, columns(*q)), tau);
  steps.store(work, *q);
}

// For a tall a = q r, x is r^-1 q^H b. For a wide a = (q r)^H, it is q r^-H b.
void compute(Routines& routines, const solver::LeastSquares& command) {
  const Steps steps(routines, Opcode::least_squares, command.a);
  const View a = steps.batch(command.a);
  const View x = steps.batch(command.x);
  if (a.size() == 0 || x.size() == 0) return steps.set(x, Part::none);
  const bool wide = rows(a) < columns(a);
  const int length = std::max(rows(a), columns(a));
  const int k = std::min(rows(a), columns(a));
  const View reflectors = steps.workspace(length, k);
  const View tau = steps.workspace(k, 1);
  const View work = steps.workspace(length, columns(x));
  const int* exponents =
      steps.load_normalized("a", wide ? a.transpose() : a, reflectors, {.conjugate = wide});
  steps.load("b", steps.batch(command.b), work.slice(1, 0, rows(a)));
  steps.set(work.slice(1, rows(a), length), Part::none);

  routines.geqrf(reflectors, tau);
  steps.check_diagonal(reflectors, CheckDiagonal::Rule::independent, steps.words(),
                       wide ? "a is rank-deficient: row {index} depends on those before it"
                            : "a is rank-deficient: column {index} depends on those before it",
                       rank_tolerance(a.dtype(), length));
  if (wide) {
    routines.trsm({reflectors, Triangle::upper, Operation::adjoint}, work);
    routines.ormqr(reflectors, tau, Operation::none, work);
  } else {
    routines.ormqr(reflectors, tau, Operation::adjoint, work);
    routines.trsm({reflectors, Triangle::upper, Operation::none}, work);
  }
  steps.store(work, x, {.exponents = exponents, .direction = -1});
}

}  // namespace outlive::detail::linalg
