#pragma once

/// \file
/// These commands are matrix products, triangular solves and vector routines. A GPU runs them with
/// cuBLAS, and the CPU with OpenBLAS or loops of our own.
///
/// The operands of a command share a dtype, which is f32, f64, complex64 or complex128. A transpose
/// is `view.transpose()`. A matrix needs a stride of 1 along its rows or its columns, and no
/// negative stride. A vector has one axis, and any stride but 0. Anything else is refused as
/// `unsupported`, so `Copy` it first. Where OpenBLAS serves, extents and strides are under 2^31. A
/// `result` is a view of one element.
///
/// With a beta of 0, `Gemm` and `Gemv` ignore what their output held. Whether any other zero
/// coefficient hides a NaN, and where `Iamax` ranks one, is up to the provider.
///
/// **Envelope.** Without TF32, the tests hold each element that is a sum of k terms to the
/// following error, where u is the unit roundoff of the accumulator and u' that of the output. For
/// `Trsm` it bounds the residual.
///
///     |error| <= 2 (k + 4) u (sum of |term|) + u' |result|
///
/// Results differ between devices and, on the CPU, with OpenBLAS's number of threads.

#include <cstdint>
#include <utility>

#include <outlive/scalar.hpp>
#include <outlive/view.hpp>

namespace outlive {
namespace blas {

/// A Coefficient is a number, or a view of one element that the device reads when the command runs.
struct Coefficient {
  /// Takes a C++ number.
  template <Element T>
  Coefficient(T value) : number(value) {}

  /// Takes a number of any dtype.
  Coefficient(Scalar value) : number(value) {}

  /// Takes a view of one element.
  Coefficient(View element) : view(std::move(element)), on_device(true) {}

  /// Takes a buffer of one element.
  template <Element T>
  Coefficient(const Buffer<T>& element) : Coefficient(View(element)) {}

  Scalar number{};
  View view{};
  bool on_device = false;
};

/// Computes c = alpha a b + beta c, with a [m, k], b [k, n] and c [m, n]. With a leading axis on
/// all three it is a batch, and `broadcast` lets one matrix serve a whole batch. If beta is the
/// number 0, c is only written.
///
/// It also takes f16 and bf16, which accumulate in f32, take f32 coefficients, and may write an f32
/// c. On a GPU, adding to a 16-bit c goes through an f32 copy, since cuBLAS would round twice.
/// `blaslt::Matmul` with a separate c needs no copy.
///
/// On a GPU, one f32 product with no extent over 128 and numbers for coefficients is a kernel of
/// our own, which is quicker to issue than cuBLAS. On the CPU, a real product whose result is one
/// row or one column is our own loop, which reads the matrix once and does not depend on the
/// threads. The CPU ignores `allow_tf32`.
struct Gemm {
  View a{};
  View b{};
  View c{};
  Coefficient alpha = 1.0;
  Coefficient beta = 0.0;
  bool allow_tf32 = false;  ///< Lets a GPU round f32 and complex64 inputs to 11 significant bits.
};

/// Computes y = alpha a x + beta y. If beta is the number 0, y is only written.
struct Gemv {
  View a{};
  View x{};
  View y{};
  Coefficient alpha = 1.0;
  Coefficient beta = 0.0;
};

/// Adds alpha x y^T to a, or with `conjugate` alpha x conj(y)^T.
struct Ger {
  View x{};
  View y{};
  View a{};
  Coefficient alpha = 1.0;
  bool conjugate = false;
};

/// Computes c = alpha a + beta b.
struct Geam {
  View a{};
  View b{};
  View c{};
  Coefficient alpha = 1.0;
  Coefficient beta = 1.0;
};

/// Says which triangle of a matrix is used.
enum class Triangle : std::uint8_t { lower, upper };

/// Says on which side of x the matrix of a `Trsm` stands.
enum class Side : std::uint8_t { left, right };

/// Computes c = alpha a a^T + beta c in one triangle of c. The other is left as it is.
struct Syrk {
  View a{};
  View c{};
  Triangle triangle = Triangle::lower;
  Coefficient alpha = 1.0;
  Coefficient beta = 0.0;
};

/// Overwrites b with the x of a x = alpha b or, on the right side, of x a = alpha b. Only one
/// triangle of a is used. As in BLAS, a zero on its diagonal gives infinities or NaNs, and no
/// error.
struct Trsm {
  View a{};
  View b{};
  Triangle triangle = Triangle::lower;
  Side side = Side::left;
  bool unit_diagonal = false;  ///< Takes the diagonal for ones.
  Coefficient alpha = 1.0;
};

/// Adds alpha x to y.
struct Axpy {
  View x{};
  View y{};
  Coefficient alpha = 1.0;
};

/// Multiplies x by alpha.
struct Scal {
  View x{};
  Coefficient alpha = 1.0;
};

/// Exchanges the elements of x and y.
struct Swap {
  View x{};
  View y{};
};

/// Rotates by real c and s, so that x becomes c x + s y, and y becomes c y - s x.
struct Rot {
  View x{};
  View y{};
  Coefficient c = 1.0;
  Coefficient s = 0.0;
};

/// Computes the sum of x y, or with `conjugate` that of conj(x) y.
struct Dot {
  View x{};
  View y{};
  View result{};
  bool conjugate = false;
};

/// Computes the Euclidean norm, which is real. It overflows only if the norm does.
struct Nrm2 {
  View x{};
  View result{};
};

/// Computes the sum of |re| + |im|, which is real.
struct Asum {
  View x{};
  View result{};
};

/// Finds the first index with the greatest |re| + |im|, as an i64 from 0. x is not empty, and its
/// stride is positive.
struct Iamax {
  View x{};
  View result{};
};

/// Finds the first index with the least |re| + |im|, in the same way as `Iamax`.
struct Iamin {
  View x{};
  View result{};
};

}  // namespace blas

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const blas::Gemm& command);
OUTLIVE_API void record(Program& program, const blas::Gemv& command);
OUTLIVE_API void record(Program& program, const blas::Ger& command);
OUTLIVE_API void record(Program& program, const blas::Geam& command);
OUTLIVE_API void record(Program& program, const blas::Syrk& command);
OUTLIVE_API void record(Program& program, const blas::Trsm& command);
OUTLIVE_API void record(Program& program, const blas::Axpy& command);
OUTLIVE_API void record(Program& program, const blas::Scal& command);
OUTLIVE_API void record(Program& program, const blas::Swap& command);
OUTLIVE_API void record(Program& program, const blas::Rot& command);
OUTLIVE_API void record(Program& program, const blas::Dot& command);
OUTLIVE_API void record(Program& program, const blas::Nrm2& command);
OUTLIVE_API void record(Program& program, const blas::Asum& command);
OUTLIVE_API void record(Program& program, const blas::Iamax& command);
OUTLIVE_API void record(Program& program, const blas::Iamin& command);
}  // namespace detail

}  // namespace outlive
