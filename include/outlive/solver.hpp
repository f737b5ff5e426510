#pragma once

/// \file
/// These commands are dense factorisations and their solves. A GPU runs them with cuSOLVER and
/// cuBLAS, and the CPU with the LAPACK inside OpenBLAS.
///
/// The operands share a dtype, which is f32, f64, complex64 or complex128. With a leading axis on
/// every operand a command is a batch, and `broadcast` lets one factor serve a whole batch. Any
/// strides work, and no input is changed. For an a of [m, n], k is the lesser of m and n, and N the
/// greater. A right-hand side `b` and its `x` are both matrices or both vectors. Of a Hermitian
/// input only one triangle is read, and not the imaginary part of its diagonal. The sign or phase
/// of a singular vector or an eigenvector is up to the provider, as is the basis that completes a
/// q, u or vh.
///
/// **Failures.** A NaN or an infinity among the elements that are read fails the job as
/// `invalid_data`. An exact zero on a factor's diagonal, or an iteration that does not converge,
/// fails it as `numerical`. Both backends use the same words, and name the first member of a batch
/// that fails. A matrix that is only close to singular is no error for LU or Cholesky, nor is a
/// result that overflows.
///
/// **Envelope.** The tests hold each defining equation to the following error in the Frobenius
/// norm, where u is the unit roundoff. The scale is |a| for a factorisation, |a| |x| for a solve,
/// and the norm of the identity for orthonormal columns. Least squares and the generalised problem
/// are held to it for a well-conditioned a and b.
///
///     |residual| <= 8 (N + 4) u scale
///
/// A device repeats its bits from run to run, and f32 stays f32. Results differ between devices,
/// with the layout and the length of a batch, and on the CPU with OpenBLAS's number of threads. For
/// QR, least squares and spectra, a matrix is first scaled by a power of two, so its size may be
/// anywhere in the dtype's range.
///
/// **Limits.** The libraries count in 32 bits, so anything larger is refused as `unsupported`. A
/// matrix has at most 2^24 rows and columns, and 2^30 elements, or 2^29 for `Svd`, `Eigh` and
/// `GeneralizedEigh`. The shorter side for `Svd` is at most 2^14. A batch may have any length.
///
/// **Cost.** One pass checks an input and moves it to where it is factored. That is the output, if
/// it is column-major without gaps, or for an upper Cholesky factor row-major. Any other output
/// takes a workspace and a second pass. A solve reads a factor of either order where it lies, once
/// more than the arithmetic needs, to check it. QR and the spectra take a pass to scale. On a GPU,
/// `LeastSquares`, and `Qr` of a wide a, need room for a second copy of a.
///
/// A GPU uses batched routines for square `Lu`, `Cholesky`, their solves, `Eigh` and
/// `GeneralizedEigh` if n is at most 512 and at most 32 times the number of members. It uses them
/// for `Svd` if m and n are at most 32. Other batches go member by member, as all do on the CPU.
/// cuSOLVER steers `Svd`, `Eigh` and `GeneralizedEigh` from the host, so each holds up the device's
/// other solver commands while it runs, and spares do not rehearse it.

#include <cstdint>
#include <optional>

#include <outlive/blas.hpp>
#include <outlive/view.hpp>

namespace outlive {
namespace solver {

using blas::Triangle;

/// Says which form of a matrix `LuSolve` solves with.
enum class Operation : std::uint8_t {
  none,
  transpose,
  adjoint,  ///< The conjugate transpose.
};

/// Factors p a = l u with partial pivoting, as SciPy's `lu_factor` does. An exact zero on the
/// diagonal of u is a `numerical` error, where SciPy only warns.
struct Lu {
  View a{};        ///< [m, n]
  View factors{};  ///< [m, n]: u, and below it l without its diagonal of ones.
  View pivots{};   ///< [k] of i32: row i was exchanged with row pivots[i], counting from 0.
};

/// Solves operation(a) x = b, from the `Lu` of a square a. A pivot that is no row of a fails the
/// job as `invalid_data`.
struct LuSolve {
  View factors{};
  View pivots{};
  View b{};
  View x{};
  Operation operation = Operation::none;
};

/// Factors a = l l^H, or for the upper triangle a = u^H u. Only that triangle of a is read, and the
/// other one of `factor` is zeroed. An a that is not positive definite is a `numerical` error,
/// whose message gives the order of the leading minor.
struct Cholesky {
  View a{};
  View factor{};
  Triangle triangle = Triangle::lower;
};

/// Solves a x = b, from the `Cholesky` of a. Only one triangle of `factor` is read.
struct CholeskySolve {
  View factor{};
  View b{};
  View x{};
  Triangle triangle = Triangle::lower;
};

/// Factors a = q r, with orthonormal columns in q and zeros below the diagonal of r. The shape of r
/// chooses between the reduced form and the complete one.
struct Qr {
  View a{};                 ///< [m, n]
  std::optional<View> q{};  ///< [m, k] or [m, m]
  View r{};                 ///< [k, n] or [m, n]
};

/// Finds the x with the least |a x - b|, or for a wide a the least x with a x = b.
///
/// An a without full rank is a `numerical` error, and needs `Svd`. That is the case if a diagonal
/// element of r is at most 8 sqrt(N) u times an element above it. So the scale of a column, or for
/// a wide a of a row, does not count.
struct LeastSquares {
  View a{};
  View b{};
  View x{};
};

/// Factors a = u diag(s) vh, as NumPy's `svd` does. The shapes of u and vh choose between the
/// reduced form and the full one.
struct Svd {
  View a{};                  ///< [m, n]
  std::optional<View> u{};   ///< [m, k] or [m, m]
  View s{};                  ///< [k], real and descending.
  std::optional<View> vh{};  ///< [k, n] or [n, n]
};

/// Solves a v = v diag(values) for a Hermitian a, of which one triangle is read.
struct Eigh {
  View a{};
  View values{};                  ///< Real and ascending.
  std::optional<View> vectors{};  ///< v, whose columns are orthonormal.
  Triangle triangle = Triangle::lower;
};

/// Solves a v = b v diag(values) for Hermitian a and b, of which one triangle is read. It is a
/// `numerical` error if b is not positive definite, or if the quotient of a and b overflows.
struct GeneralizedEigh {
  View a{};
  View b{};
  View values{};                  ///< Real and ascending.
  std::optional<View> vectors{};  ///< v, with v^H b v the identity.
  Triangle triangle = Triangle::lower;
};

}  // namespace solver

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const solver::Lu& command);
OUTLIVE_API void record(Program& program, const solver::LuSolve& command);
OUTLIVE_API void record(Program& program, const solver::Cholesky& command);
OUTLIVE_API void record(Program& program, const solver::CholeskySolve& command);
OUTLIVE_API void record(Program& program, const solver::Qr& command);
OUTLIVE_API void record(Program& program, const solver::LeastSquares& command);
OUTLIVE_API void record(Program& program, const solver::Svd& command);
OUTLIVE_API void record(Program& program, const solver::Eigh& command);
OUTLIVE_API void record(Program& program, const solver::GeneralizedEigh& command);
}  // namespace detail

}  // namespace outlive
