#pragma once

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

/// The length of an axis on a tape. It is either a fixed number, or arithmetic on lengths that each
/// run gives anew, within bounds. One plan then serves all those lengths.
///
///     const Extent batch = Extent::dynamic("batch", 64);
///     const Value x = tape.input("x", DType::f32, {batch, 768});
///
/// Immutable; any thread may use it.
class OUTLIVE_API Extent {
 public:
  Extent() = default;
  Extent(Index value) : constant_(value) {}
  template <std::integral T>
  Extent(T value) : constant_(Index(value)) {}

  /// A length from `least` to `most`, which a run takes from the shapes of its inputs. The name
  /// identifies it, and is letters, digits and underscores, starting with a letter.
  static Extent dynamic(const std::string& name, Index most, Index least = 1);

  bool fixed() const noexcept { return terms_ == nullptr; }

  /// Throws unless it is fixed.
  std::int64_t value() const { return fixed() ? constant_ : refuse_value(); }

  /// Its value in a run with these dynamic extents, by their names.
  std::int64_t at(const std::map<std::string, std::int64_t>& lengths) const;

  /// No run gives it a value outside these.
  std::int64_t least() const { return fixed() ? constant_ : bound(-1); }
  std::int64_t most() const { return fixed() ? constant_ : bound(1); }

  /// Division rounds down. A divisor that is not fixed must divide evenly, as n does 4 n.
  friend OUTLIVE_API Extent operator+(const Extent& a, const Extent& b);
  friend OUTLIVE_API Extent operator-(const Extent& a, const Extent& b);
  friend OUTLIVE_API Extent operator*(const Extent& a, const Extent& b);
  friend OUTLIVE_API Extent operator/(const Extent& a, const Extent& b);
  friend OUTLIVE_API Extent operator%(const Extent& a, const Extent& b);

  /// Whether they are the same arithmetic, and so equal in every run.
  friend OUTLIVE_API bool operator==(const Extent& a, const Extent& b);

 private:
  friend struct detail::ExtentAccess;

  [[noreturn]] std::int64_t refuse_value() const;
  std::int64_t bound(int side) const;

  std::int64_t constant_ = 0;
  std::shared_ptr<const std::vector<detail::Monomial>> terms_;
};

/// An Extent for each axis. Every Shape is one.
class OUTLIVE_API Extents {
 public:
  Extents() = default;
  Extents(std::initializer_list<Extent> extents) : Extents(std::span(extents)) {}
  Extents(const Shape& shape) : extents_(shape.begin(), shape.end()) {}
  explicit Extents(std::span<const Extent> extents);

  std::size_t size() const noexcept { return extents_.size(); }
  bool empty() const noexcept { return extents_.empty(); }
  const Extent& operator[](std::size_t axis) const noexcept { return extents_[axis]; }
  Extent& operator[](std::size_t axis) noexcept { return extents_[axis]; }
  const Extent* begin() const noexcept { return extents_.data(); }
  const Extent* end() const noexcept { return extents_.data() + extents_.size(); }
  void push_back(const Extent& extent);

  bool fixed() const noexcept;

  /// Throws unless all are fixed.
  Shape value() const;
  Shape most() const;

  friend bool operator==(const Extents& a, const Extents& b) = default;

 private:
  std::vector<Extent> extents_;
};

/// As in "4 * batch + 1" and "[batch, 768]".
OUTLIVE_API std::string to_string(const Extent& extent);
OUTLIVE_API std::string to_string(const Extents& extents);

}  // namespace outlive
