#pragma once

#include <array>
#include <cstddef>
#include <cstring>

#include <outlive/dtype.hpp>

namespace outlive {

/// One number of any dtype, kept exactly until a command converts it as `Cast` would.
class Scalar {
 public:
  Scalar() = default;

  template <Element T>
  Scalar(T value) : dtype_(dtype_of<T>) {
    std::memcpy(bytes_.data(), &value, sizeof value);
  }

  DType dtype() const noexcept { return dtype_; }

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
