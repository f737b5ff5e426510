#pragma once

/// \file
/// A Scalar is a number among a command's fields.

#include <array>
#include <cstddef>
#include <cstring>

#include <outlive/dtype.hpp>

namespace outlive {

/// A Scalar is one number of any dtype, kept exactly until a command converts it as `Cast` would.
class Scalar {
 public:
  /// Makes an f64 zero.
  Scalar() = default;

  /// Keeps a number in its own dtype.
  template <Element T>
  Scalar(T value) : dtype_(dtype_of<T>) {
    std::memcpy(bytes_.data(), &value, sizeof value);
  }

  /// Returns the dtype in which it was given.
  DType dtype() const noexcept { return dtype_; }

  /// Returns the number, converted as by `Cast`.
  template <Element T>
  T to() const {
    T value;
    store(dtype_of<T>, &value);
    return value;
  }

 private:
  friend struct detail::Internals;

  OUTLIVE_API void store(DType dtype, void* destination) const;

  std::array<std::byte, 16> bytes_{};
  DType dtype_ = DType::f64;
};

}  // namespace outlive
