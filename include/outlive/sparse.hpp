#pragma once

/// \file
/// These are sparse matrices, and their products and solves. A Matrix is a Pattern and a vector of
/// values, so one pattern can serve many matrices.
///
/// The values and the dense operands of one command share a dtype, which is f32, f64, complex64 or
/// complex128. Each may have any strides, and each matrix any format. A sparse result is computed
/// at the places of its pattern, and what falls outside is left out. Where a pattern has several
/// values at one place, a command puts its result in the first and zero in the others.
///
/// **Envelope.** Results have the same bits from run to run on one device. The tests hold each
/// element that is a sum of k terms to the following error, where u is the unit roundoff and |term|
/// is |re| + |im|. For `TriangularSolve` it bounds the residual.
///
///     |error| <= 2 (k + 4) u (sum of |term|)
///
/// **Costs.** Every format is stored as canonical CSR, with a way back to the values unless the
/// pattern is canonical. So BSR saves neither memory nor time, and the host keeps a copy of each
/// pattern. Making one runs on one thread of the host, and sealing it is an exclusive job. For many
/// products with one CSC, COO, BSR or transposed matrix, call `to_canonical` once. The CPU runs
/// plain loops on all cores, and a solve on at most one for each column of b.
///
/// On a GPU, cuSPARSE serves `Spmv`, `Sddmm` and `TriangularSolve`. A dense operand that is not
/// contiguous, or not aligned to 16 bytes, costs them an extra pass. A column-major matrix counts
/// as contiguous, but in `TriangularSolve` only if both b and x are. Values that are not canonical
/// cost `Spmv` and `Sddmm` a pass. `TriangularSolve` always makes two over the values, since they
/// may have changed, and one over the diagonal unless that is a unit one. Each operand of `Sddmm`
/// and `TriangularSolve` has under 2^31 elements.
///
/// The 64 latest plans of `Spmv` and `Sddmm` and the 32 latest analyses of triangles are kept, each
/// for one pattern, dtype, width and stream. An analysis holds a few times the memory of its
/// matrix, and making one waits for its stream. Dropping either waits for the device.
///
/// The other commands are Outlive's own kernels. `Spmm` never waits for its stream, and takes an
/// extra pass for a b that is not contiguous and row-major. `Spmm` and `Spgemm` sum along each row
/// of a in order, so one very long row sets their time. For one column, use `Spmv`.

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <ranges>

#include <outlive/blas.hpp>
#include <outlive/device.hpp>

namespace outlive {
namespace detail {
struct SealedPattern;
}

namespace sparse {

/// This is a parameter that refers to the caller's 32- or 64-bit indices, which count from 0.
/// It owns nothing, so it is made in the call that takes it.
class Indices {
 public:
  /// Refers to a contiguous range on the host.
  template <detail::HostRange Range>
    requires detail::OneOf<std::ranges::range_value_t<Range>, int, long, long long>
  Indices(const Range& range) : source_(range) {}

  /// Refers to indices in braces.
  Indices(std::initializer_list<int> list) : source_(list) {}

 private:
  friend struct detail::SealedPattern;

  detail::Source source_;
};

/// This says where each of a matrix's values lies. It is checked once, when it is made, and kept in
/// sealed memory. It is immutable, copies share it, and any thread may use it.
///
/// Indices may come in any order, and values always keep that order. Values at one place add up.
///
/// An index out of range, offsets that fall or do not span the indices, and blocks that do not tile
/// the shape are refused at the call.
class OUTLIVE_API Pattern {
 public:
  /// Makes an empty handle. Every use but assignment and `valid` throws.
  Pattern() = default;

  /// Makes a pattern by rows, as from SciPy's `indptr` and `indices`. The values of row i are those
  /// from `offsets[i]` up to `offsets[i + 1]`.
  static Pattern csr(const Device& device, const Shape& shape, Indices offsets, Indices columns);

  /// Makes a pattern by columns, in the same way.
  static Pattern csc(const Device& device, const Shape& shape, Indices offsets, Indices rows);

  /// Makes a pattern from a row and a column for each value.
  static Pattern coo(const Device& device, const Shape& shape, Indices rows, Indices columns);

  /// Makes a pattern like `csr`, whose indices count blocks of the shape `block`. Blocks need not
  /// be square, and the values of each are row-major.
  static Pattern bsr(const Device& device, const Shape& shape, const Shape& block, Indices offsets,
                     Indices columns);

  /// Returns the canonical pattern of all places that the product of `a` and `b` can fill, also
  /// where its terms cancel.
  static Pattern of_product(const Pattern& a, const Pattern& b);

  /// Finds the canonical pattern of what is not zero in a matrix of any dtype, after the work so
  /// far. A NaN counts, and -0 does not.
  static Future<Pattern> of_nonzeros(const View& dense);

  /// Tells whether it refers to anything.
  bool valid() const noexcept { return sealed_ != nullptr; }

  /// Returns the numbers of rows and of columns.
  Shape shape() const;

  /// Returns the number of values.
  std::int64_t size() const;

  /// Tells whether the values lie row by row, by rising column, and one at each place.
  bool canonical() const;

  /// Returns the sealed offsets of its places as canonical CSR. They are i64 if either array that
  /// was given was, or if an extent or the number of values passes 2^30, and otherwise i32.
  View row_offsets() const;

  /// Returns the sealed columns of its places as canonical CSR, in the dtype of `row_offsets`.
  View column_indices() const;

  /// Returns the transposed pattern, for the same values. The first call builds and seals it, and
  /// later ones share it.
  Pattern transpose() const;

 private:
  friend struct detail::SealedPattern;

  std::shared_ptr<const detail::SealedPattern> sealed_;
};

/// A Matrix is a pattern, and the values at its places.
struct OUTLIVE_API Matrix {
  Pattern pattern{};
  View values{};  ///< A vector of `pattern.size()` elements, sealed or not.

  /// Returns the transpose, which shares the values.
  Matrix transpose() const { return {pattern.transpose(), values}; }

  /// Submits a copy into new values, on the canonical pattern of the same places.
  Matrix to_canonical() const;
};

/// Computes y = alpha a x + beta y. If beta is the number 0, y is only written.
struct Spmv {
  Matrix a{};
  View x{};
  View y{};
  blas::Coefficient alpha = 1.0;
  blas::Coefficient beta = 0.0;
};

/// Computes c = alpha a b + beta c, with dense b and c. If beta is the number 0, c is only written.
struct Spmm {
  Matrix a{};
  View b{};
  View c{};
  blas::Coefficient alpha = 1.0;
  blas::Coefficient beta = 0.0;
};

/// Computes c = a b at the places of c's pattern. `Pattern::of_product` gives one that leaves
/// nothing out.
struct Spgemm {
  Matrix a{};
  Matrix b{};
  Matrix c{};
};

/// Computes c = alpha a b + beta c at the places of c's pattern, with dense a and b. If beta is the
/// number 0, c's values are only written.
struct Sddmm {
  View a{};
  View b{};
  Matrix c{};
  blas::Coefficient alpha = 1.0;
  blas::Coefficient beta = 0.0;
};

/// Solves a x = b, for a vector or a matrix b. Only one triangle of a is used. A zero or a gap on
/// its diagonal is a `numerical` error, which names the first such row.
struct TriangularSolve {
  Matrix a{};
  View b{};
  View x{};
  blas::Triangle triangle = blas::Triangle::lower;
  bool unit_diagonal = false;  ///< Takes the diagonal for ones.
};

/// Writes all of `to`, with zeros outside the pattern.
struct ToDense {
  Matrix from{};
  View to{};
};

/// Takes what `from` holds at the places of `to`'s pattern. `Pattern::of_nonzeros` gives one that
/// leaves nothing out.
struct FromDense {
  View from{};
  Matrix to{};
};

}  // namespace sparse

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const sparse::Spmv& command);
OUTLIVE_API void record(Program& program, const sparse::Spmm& command);
OUTLIVE_API void record(Program& program, const sparse::Spgemm& command);
OUTLIVE_API void record(Program& program, const sparse::Sddmm& command);
OUTLIVE_API void record(Program& program, const sparse::TriangularSolve& command);
OUTLIVE_API void record(Program& program, const sparse::ToDense& command);
OUTLIVE_API void record(Program& program, const sparse::FromDense& command);
}  // namespace detail

}  // namespace outlive
