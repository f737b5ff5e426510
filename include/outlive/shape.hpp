#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include <outlive/error.hpp>

namespace outlive {

inline constexpr std::size_t max_rank = 8;

/// A size, index or stride. It takes any integer type, so callers need no casts.
class Index {
 public:
  template <std::integral T>
  constexpr Index(T value) : value_(static_cast<std::int64_t>(value)) {
    if (value > 0 && value_ < 0) {
      throw Error(ErrorKind::invalid_argument, std::to_string(value) + " is too large for a size");
    }
  }

  constexpr operator std::int64_t() const noexcept { return value_; }

 private:
  std::int64_t value_;
};

/// One integer per axis, for up to `max_rank` axes: extents, strides or an order of axes.
class OUTLIVE_API Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Index> values) {
    for (const Index value : values) push_back(value);
  }
  explicit Shape(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  std::int64_t operator[](std::size_t axis) const noexcept { return values_[axis]; }
  std::int64_t& operator[](std::size_t axis) noexcept { return values_[axis]; }
  const std::int64_t* begin() const noexcept { return values_.data(); }
  const std::int64_t* end() const noexcept { return values_.data() + size_; }

  void push_back(std::int64_t value) {
    if (size_ == max_rank) refuse_rank();
    values_[size_++] = value;
  }

  friend bool operator==(const Shape& a, const Shape& b) noexcept {
    return a.size_ == b.size_ && a.values_ == b.values_;  // Unused axes stay zero.
  }

 private:
  [[noreturn]] static void refuse_rank();

  std::array<std::int64_t, max_rank> values_{};
  std::size_t size_ = 0;
};

/// As in "[64, 30]".
OUTLIVE_API std::string to_string(const Shape& shape);

}  // namespace outlive
