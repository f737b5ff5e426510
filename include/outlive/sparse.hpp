#pragma once

// The values and the dense operands of one command share a dtype: f32, f64, complex64 or
// complex128. Each may have any strides, and each matrix any format.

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

/// A parameter that refers to the caller's 32- or 64-bit indices, which count from 0. It
/// owns nothing, so it is made in the call that takes it.
class Indices {
 public:
  template <detail::HostRange Range>
    requires detail::OneOf<std::ranges::range_value_t<Range>, int, long, long long>
  Indices(const Range& range) : source_(range) {}
  Indices(std::initializer_list<int> list) : source_(list) {}

 private:
  friend struct detail::SealedPattern;

  detail::Source source_;
};

/// Where each of a matrix's values lies. It is checked once, when it is made, and kept in sealed
/// memory. Immutable; copies share it, and any thread may use it.
///
/// Indices may come in any order, and values always keep that order. Values at one place add up.
class OUTLIVE_API Pattern {
 public:
  /// Refers to nothing; every use but assignment and `valid` throws.
  Pattern() = default;

  /// The values of row i are those from `offsets[i]` up to `offsets[i + 1]`.
  static Pattern csr(const Device& device, const Shape& shape, Indices offsets, Indices columns);
  static Pattern csc(const Device& device, const Shape& shape, Indices offsets, Indices rows);
  static Pattern coo(const Device& device, const Shape& shape, Indices rows, Indices columns);

  /// CSR whose indices count blocks of the shape `block`. Each block's values are row-major.
  static Pattern bsr(const Device& device, const Shape& shape, const Shape& block, Indices offsets,
                     Indices columns);

  /// The canonical pattern of all places that the product of `a` and `b` can fill.
  static Pattern of_product(const Pattern& a, const Pattern& b);

  /// The canonical pattern of what is not zero in a matrix of any dtype, after the work so far.
  static Future<Pattern> of_nonzeros(const View& dense);

  bool valid() const noexcept { return sealed_ != nullptr; }
  Shape shape() const;

  /// The number of values.
  std::int64_t size() const;

  /// Whether the values lie row by row, by rising column, and one at each place.
  bool canonical() const;

  /// The places, as the sealed arrays of canonical CSR.
  View row_offsets() const;
  View column_indices() const;

  /// For the same values. The first call builds it, and later ones share it.
  Pattern transpose() const;

 private:
  friend struct detail::SealedPattern;

  std::shared_ptr<const detail::SealedPattern> sealed_;
};

struct OUTLIVE_API Matrix {
  Pattern pattern{};
  View values{};  ///< A vector of `pattern.size()` elements, sealed or not.

  /// Shares the values.
  Matrix transpose() const { return {pattern.transpose(), values}; }

  /// Submits a copy into new values, on the canonical pattern of the same places.
  Matrix to_canonical() const;
};

/// y = alpha a x + beta y. If beta is the number 0, y is only written.
struct Spmv {
  Matrix a{};
  View x{};
  View y{};
  blas::Coefficient alpha = 1.0;
  blas::Coefficient beta = 0.0;
};

/// c = alpha a b + beta c. If beta is the number 0, c is only written.
struct Spmm {
  Matrix a{};
  View b{};
  View c{};
  blas::Coefficient alpha = 1.0;
  blas::Coefficient beta = 0.0;
};

/// c = a b, at the places of c's pattern. `Pattern::of_product` gives one that leaves nothing out.
struct Spgemm {
  Matrix a{};
  Matrix b{};
  Matrix c{};
};

/// c = alpha a b + beta c, at the places of c's pattern. If beta is the number 0, c's values are
/// only written.
struct Sddmm {
  View a{};
  View b{};
  Matrix c{};
  blas::Coefficient alpha = 1.0;
  blas::Coefficient beta = 0.0;
};

/// Solves a x = b, for a vector or a matrix b. Only one triangle of a is used. A zero or a gap on
/// its diagonal is a `numerical` error.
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
