#pragma once

/// \file
/// These types hold sizes, indices and shapes.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include <outlive/error.hpp>

namespace outlive {

/// An array has at most so many axes.
inline constexpr std::size_t max_rank = 8;

/// An Index is a size, index or stride. It takes any integer type, so callers need no casts.
class Index {
 public:
  /// Takes any integer, and throws `invalid_argument` if it does not fit an i64.
  template <std::integral T>
  constexpr Index(T value) : value_(static_cast<std::int64_t>(value)) {
    if (value > 0 && value_ < 0) {
      throw Error(ErrorKind::invalid_argument, std::to_string(value) + " is too large for a size");
    }
  }

  /// Returns the integer.
  constexpr operator std::int64_t() const noexcept { return value_; }

 private:
  std::int64_t value_;
};

/// A Shape is one integer per axis, for up to `max_rank` axes: extents, strides or an order of
/// axes.
class OUTLIVE_API Shape {
 public:
  /// Makes a shape with no axes.
  Shape() = default;

  /// Takes integers in braces.
  Shape(std::initializer_list<Index> values) {
    for (const Index value : values) push_back(value);
  }

  /// Copies a span of integers.
  explicit Shape(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  /// Returns the number of axes.
  std::size_t size() const noexcept { return size_; }

  /// Tells whether there are no axes.
  bool empty() const noexcept { return size_ == 0; }

  /// Returns the integer of one axis.
  std::int64_t operator[](std::size_t axis) const noexcept { return values_[axis]; }

  /// Returns the integer of one axis, to be changed.
  std::int64_t& operator[](std::size_t axis) noexcept { return values_[axis]; }

  /// Points to the first integer.
  const std::int64_t* begin() const noexcept { return values_.data(); }

  /// Points past the last integer.
  const std::int64_t* end() const noexcept { return values_.data() + size_; }

  /// Appends an axis, and throws if there are `max_rank` already.
  void push_back(std::int64_t value) {
    if (size_ == max_rank) refuse_rank();
    values_[size_++] = value;
  }

  /// Tells whether they have the same integers.
  friend bool operator==(const Shape& a, const Shape& b) noexcept {
    return a.size_ == b.size_ && a.values_ == b.values_;  // Unused axes stay zero.
  }

 private:
  [[noreturn]] static void refuse_rank();

  std::array<std::int64_t, max_rank> values_{};
  std::size_t size_ = 0;
};

/// Returns text such as `[64, 30]`.
OUTLIVE_API std::string to_string(const Shape& shape);

}  // namespace outlive
