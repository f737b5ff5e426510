#pragma once

/// \file
/// An extent is the length of an axis on a tape, which may differ from run to run.
///
/// Some input must have each `Extent::dynamic` as an axis. Of a convolution or a pooling, only the
/// batch may be dynamic. No axis may be empty in any run, so `slice(x, 0, 1, n)` needs a `least`
/// of 2. Two extents are equal only if they are the same polynomial, so n does not broadcast
/// against 5 even in a run where it is 5. StableHLO takes fixed shapes only.
///
/// An extent from `extent_from` is more limited. No output may have it, nor may what is sorted or
/// summed cumulatively, and no library serves its products.

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <outlive/shape.hpp>

namespace outlive {
namespace detail {
struct Monomial;
struct ExtentAccess;
}  // namespace detail

/// An Extent is the length of an axis on a tape. It is either a fixed number, or arithmetic on
/// lengths that each run gives anew, within bounds. One plan then serves all those lengths.
///
///     const Extent batch = Extent::dynamic("batch", 64);
///     const Value x = tape.input("x", DType::f32, {batch, 768});
///
/// It is immutable, and any thread may use it.
class OUTLIVE_API Extent {
 public:
  /// Makes the fixed extent 0.
  Extent() = default;

  /// Makes a fixed extent.
  Extent(Index value) : constant_(value) {}

  /// Makes a fixed extent of any integer.
  template <std::integral T>
  Extent(T value) : constant_(Index(value)) {}

  /// Returns a length from `least` to `most`, which a run takes from the shapes of its inputs. The
  /// name identifies it, and is letters, digits and underscores, starting with a letter.
  static Extent dynamic(const std::string& name, Index most, Index least = 1);

  /// Tells whether it is the same number in every run.
  bool fixed() const noexcept { return terms_ == nullptr; }

  /// Returns its number, and throws unless it is fixed.
  std::int64_t value() const { return fixed() ? constant_ : refuse_value(); }

  /// Returns its value in a run with these dynamic extents, by their names.
  std::int64_t at(const std::map<std::string, std::int64_t>& lengths) const;

  /// Returns a bound below which no run takes it.
  std::int64_t least() const { return fixed() ? constant_ : bound(-1); }

  /// Returns a bound above which no run takes it.
  std::int64_t most() const { return fixed() ? constant_ : bound(1); }

  /// Adds two extents.
  friend OUTLIVE_API Extent operator+(const Extent& a, const Extent& b);

  /// Subtracts one extent from another.
  friend OUTLIVE_API Extent operator-(const Extent& a, const Extent& b);

  /// Multiplies two extents.
  friend OUTLIVE_API Extent operator*(const Extent& a, const Extent& b);

  /// Divides and rounds down. A divisor that is not fixed must divide evenly, as n does 4 n.
  friend OUTLIVE_API Extent operator/(const Extent& a, const Extent& b);

  /// Returns the remainder of that division.
  friend OUTLIVE_API Extent operator%(const Extent& a, const Extent& b);

  /// Tells whether they are the same arithmetic, and so equal in every run.
  friend OUTLIVE_API bool operator==(const Extent& a, const Extent& b);

 private:
  friend struct detail::ExtentAccess;

  [[noreturn]] std::int64_t refuse_value() const;
  std::int64_t bound(int side) const;

  std::int64_t constant_ = 0;
  std::shared_ptr<const std::vector<detail::Monomial>> terms_;
};

/// This holds an Extent for each axis. Every Shape converts to it.
class OUTLIVE_API Extents {
 public:
  /// Makes a shape with no axes.
  Extents() = default;

  /// Takes extents in braces.
  Extents(std::initializer_list<Extent> extents) : Extents(std::span(extents)) {}

  /// Takes a fixed shape.
  Extents(const Shape& shape) : extents_(shape.begin(), shape.end()) {}

  /// Copies a span of extents.
  explicit Extents(std::span<const Extent> extents);

  /// Returns the number of axes.
  std::size_t size() const noexcept { return extents_.size(); }

  /// Tells whether there are no axes.
  bool empty() const noexcept { return extents_.empty(); }

  /// Returns the extent of one axis.
  const Extent& operator[](std::size_t axis) const noexcept { return extents_[axis]; }

  /// Returns the extent of one axis, to be changed.
  Extent& operator[](std::size_t axis) noexcept { return extents_[axis]; }

  /// Points to the first extent.
  const Extent* begin() const noexcept { return extents_.data(); }

  /// Points past the last extent.
  const Extent* end() const noexcept { return extents_.data() + extents_.size(); }

  /// Appends an axis.
  void push_back(const Extent& extent);

  /// Tells whether all extents are fixed.
  bool fixed() const noexcept;

  /// Returns their numbers, and throws unless all are fixed.
  Shape value() const;

  /// Returns the upper bound of each.
  Shape most() const;

  /// Tells whether all extents are equal.
  friend bool operator==(const Extents& a, const Extents& b) = default;

 private:
  std::vector<Extent> extents_;
};

/// Returns text such as `4 * batch + 1`.
OUTLIVE_API std::string to_string(const Extent& extent);

/// Returns text such as `[batch, 768]`.
OUTLIVE_API std::string to_string(const Extents& extents);

}  // namespace outlive
