#pragma once

/// \file
/// A Tensor is an array on the host.

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include <outlive/detail/transfer.hpp>
#include <outlive/scalar.hpp>
#include <outlive/shape.hpp>

namespace outlive {

/// A Tensor is a row-major array in the host's memory. It is immutable, copies share it, and any
/// thread may use it.
class OUTLIVE_API Tensor {
 public:
  /// Makes an f32 vector with no elements.
  Tensor() = default;

  /// Copies `data`, which has as many elements as the shape.
  template <detail::HostRange Range>
  Tensor(const Range& data, const Shape& shape)
      : Tensor(dtype_of<std::ranges::range_value_t<Range>>, shape,
               copy_of(std::as_bytes(std::span(data)))) {}

  /// Copies `data` as a vector.
  template <detail::HostRange Range>
  Tensor(const Range& data) : Tensor(data, {std::ranges::size(data)}) {}

  /// Makes a tensor with no axes.
  template <Element T>
  Tensor(T number) : Tensor(filled(dtype_of<T>, {}, number)) {}

  /// Takes over the bytes of row-major elements.
  Tensor(DType dtype, const Shape& shape, std::vector<std::byte> bytes);

  /// Returns a tensor whose elements are all `value`.
  static Tensor filled(DType dtype, const Shape& shape, Scalar value = {});

  /// Returns the type of its elements.
  DType dtype() const noexcept { return dtype_; }

  /// Returns the length of each axis.
  const Shape& shape() const noexcept { return shape_; }

  /// Returns the number of elements.
  std::int64_t size() const noexcept;

  /// Returns the bytes of its elements.
  std::span<const std::byte> bytes() const noexcept;

  /// Returns the same elements in another shape.
  Tensor reshape(const Shape& shape) const;

  /// Returns the elements in another dtype, converted as by `Cast`.
  Tensor cast(DType dtype) const;

  /// Returns the elements as a vector, converted as by `Cast`.
  template <Element T>
  std::vector<T> to() const {
    const Tensor converted = cast(dtype_of<T>);
    const auto* first = reinterpret_cast<const T*>(converted.bytes().data());
    return std::vector<T>(first, first + size());
  }

  /// Returns the only element, converted as by `Cast`.
  template <Element T>
  T item() const {
    return reshape({}).to<T>().front();
  }

  /// Compares dtypes, shapes and bits, so a NaN equals itself.
  friend OUTLIVE_API bool operator==(const Tensor& a, const Tensor& b);

 private:
  static std::vector<std::byte> copy_of(std::span<const std::byte> bytes) {
    return {bytes.begin(), bytes.end()};
  }

  std::shared_ptr<const std::vector<std::byte>> bytes_;
  Shape shape_{0};
  DType dtype_ = DType::f32;
};

/// Returns text such as `f32[2, 2] {1, 2, 3, 4}`, with at most `limit` elements.
OUTLIVE_API std::string to_string(const Tensor& tensor, std::int64_t limit = 8);

/// Tensors by name: the parameters and the other state of a Network.
using Parameters = std::map<std::string, Tensor>;

}  // namespace outlive
