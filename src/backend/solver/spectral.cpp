// Singular values and eigenvalues.

#include "backend/solver/steps.hpp"

namespace outlive::detail::linalg {
namespace {

constexpr std::string_view no_convergence = "the iteration did not converge";

// A Hermitian matrix by its lower triangle, which for a given upper one is that of the adjoint.
struct Hermitian {
  Hermitian(const View& batch, Triangle triangle)
      : lower(triangle == Triangle::lower ? batch : batch.transpose()),
        in_full{.part = Part::mirrored_lower,
                .real_diagonal = true,
                .conjugate = triangle == Triangle::upper} {}

  View lower;
  Treatment in_full;
};

// Returns where the vectors lie, if any are wanted. `kind` is the error for an `a` that is not
// finite.
View diagonalize(Routines& routines, const Steps& steps, const auto& command, std::string_view name,
                 const Hermitian& a, ErrorKind kind) {
  const int n = rows(a.lower);
  const View work =
      command.vectors ? steps.workspace_for(steps.batch(*command.vectors)) : steps.workspace(n, n);
  const View values = steps.batch(command.values);
  const View found = steps.workspace_for(values);
  const int* exponents = steps.load_normalized(name, a.lower, work, a.in_full, kind);
  int* info = steps.words();
  routines.syevd(work, found, command.vectors.has_value(), info);
  steps.check(info, ErrorKind::numerical, no_convergence);
  steps.store(found, values, {.exponents = exponents});
  return work;
}

}  // namespace

void compute(Routines& routines, const solver::Svd& command) {
  const Steps steps(routines, Opcode::svd, command.a);
  // A wide a goes as its transpose, which is vh^T diag(s) u^T.
  const bool wide = rows(steps.batch(command.a)) < columns(steps.batch(command.a));
  const auto upright = [&](const std::optional<View>& operand) -> std::optional<View> {
    if (!operand) return std::nullopt;
    return wide ? steps.batch(*operand).transpose() : steps.batch(*operand);
  };
  const View a = *upright(command.a);
  const std::optional<View> u = upright(wide ? command.vh : command.u);
  const std::optional<View> vh = upright(wide ? command.u : command.vh);
  if (a.size() == 0) {
    if (u) steps.set(*u, Part::identity);
    return;
  }
  const int m = rows(a);
  const int n = columns(a);
  std::optional<SingularVectors> vectors;
  if (u || vh) {
    vectors = {u ? steps.workspace_for(*u) : steps.workspace(m, n),
               vh ? steps.workspace_for(*vh) : steps.workspace(n, n)};
  }
  const View work = steps.workspace(m, n);
  const View s = steps.batch(command.s);
  const View found = steps.workspace_for(s);
  const int* exponents = steps.load_normalized("a", a, work);
  int* info = steps.words();
  routines.gesvd(work, found, vectors, info);
  steps.check(info, ErrorKind::numerical, no_convergence);
  steps.store(found, s, {.exponents = exponents});
  if (u) steps.store(vectors->u, *u);
  if (vh) steps.store(vectors->vh, *vh);
}

void compute(Routines& routines, const solver::Eigh& command) {
  if (command.a.size() == 0) return;
  const Steps steps(routines, Opcode::eigh, command.a);
  const Hermitian a(steps.batch(command.a), command.triangle);
  const View vectors = diagonalize(routines, steps, command, "a", a, ErrorKind::invalid_data);
  if (command.vectors) steps.store(vectors, steps.batch(*command.vectors));
}

// With b = l l^H, the vectors are l^-H times those of l^-1 a l^-H. LAPACK's driver does the same,
// but would iterate on whatever a failed factorisation or an overflow had left.
void compute(Routines& routines, const solver::GeneralizedEigh& command) {
  if (command.a.size() == 0) return;
  const Steps steps(routines, Opcode::generalized_eigh, command.a);
  const Hermitian a(steps.batch(command.a), command.triangle);
  const Hermitian b(steps.batch(command.b), command.triangle);
  const int n = rows(a.lower);
  const View l = steps.workspace(n, n);
  const View half = steps.workspace(n, n);
  const View reduced = steps.workspace(n, n);
  steps.load("a", a.lower, half, a.in_full);
  steps.cholesky("b", b.lower, l, b.in_full.conjugate);
  routines.trsm({l}, half);
  steps.store(half.transpose(), reduced, {.conjugate = true});
  routines.trsm({l}, reduced);

  const View vectors = diagonalize(routines, steps, command, "the quotient of a and b",
                                   {reduced, Triangle::lower}, ErrorKind::numerical);
  if (!command.vectors) return;
  routines.trsm({l, Triangle::lower, Operation::adjoint}, vectors);
  steps.store(vectors, steps.batch(*command.vectors));
}

}  // namespace outlive::detail::linalg
