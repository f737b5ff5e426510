#include <algorithm>
#include <cstring>

#include "autodiff/elements.hpp"
#include "core/arithmetic_mode.hpp"
#include "core/internals.hpp"

namespace outlive {

Tensor::Tensor(DType dtype, const Shape& shape, std::vector<std::byte> bytes)
    : shape_(shape), dtype_(dtype) {
  if (std::ssize(bytes) != detail::checked_bytes(dtype, shape)) {
    detail::refuse("a tensor of the shape {} cannot hold {} elements of {}", shape,
                   bytes.size() / size_of(dtype), dtype);
  }
  bytes_ = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
}

Tensor Tensor::filled(DType dtype, const Shape& shape, Scalar value) {
  std::vector<std::byte> bytes(detail::checked_bytes(dtype, shape));
  std::array<std::byte, 16> element{};
  detail::Internals::store(value, dtype, element.data());
  const std::size_t size = size_of(dtype);
  for (std::size_t at = 0; at < bytes.size(); at += size)
    std::memcpy(&bytes[at], element.data(), size);
  return {dtype, shape, std::move(bytes)};
}

std::int64_t Tensor::size() const noexcept { return detail::count_of(shape_); }

std::span<const std::byte> Tensor::bytes() const noexcept {
  return bytes_ ? *bytes_ : std::span<const std::byte>();
}

Tensor Tensor::reshape(const Shape& shape) const {
  if (detail::checked_bytes(dtype_, shape) != std::ssize(bytes())) {
    detail::refuse("a tensor of the shape {} does not have the size of {}", shape_, shape);
  }
  Tensor result = *this;
  result.shape_ = shape;
  return result;
}

Tensor Tensor::cast(DType dtype) const {
  // Any byte may stand in a boolean that came from outside.
  if (dtype == dtype_ && dtype != DType::boolean) return *this;
  std::vector<std::byte> converted(detail::checked_bytes(dtype, shape_));
  const detail::StandardArithmetic standard;
  const std::int64_t count = size();
  for (std::int64_t i = 0; i < count; ++i) {
    math::store(
        detail::math_type(dtype), &converted[i * detail::element_size(dtype)],
        math::load(detail::math_type(dtype_), &(*bytes_)[i * detail::element_size(dtype_)]));
  }
  return {dtype, shape_, std::move(converted)};
}

bool operator==(const Tensor& a, const Tensor& b) {
  return a.dtype_ == b.dtype_ && a.shape_ == b.shape_ && std::ranges::equal(a.bytes(), b.bytes());
}

std::string to_string(const Tensor& tensor, std::int64_t limit) {
  using detail::text;
  const detail::StandardArithmetic standard;
  std::string elements;
  for (std::int64_t i = 0; i < std::min(tensor.size(), limit); ++i) {
    const math::Number number =
        math::load(detail::math_type(tensor.dtype()),
                   &tensor.bytes()[i * detail::element_size(tensor.dtype())]);
    if (i > 0) elements += ", ";
    if (number.is_integer) {
      elements += number.is_negative ? text("{}", static_cast<std::int64_t>(number.integer))
                                     : text("{}", number.integer);
    } else if (detail::complex_dtypes.contains(tensor.dtype())) {
      elements += text("{:g}{:+g}i", number.real, number.imaginary);
    } else {
      elements += tensor.dtype() == DType::f64 ? text("{}", number.real)
                                               : text("{}", static_cast<float>(number.real));
    }
  }
  return text("{}{} {{{}{}}}", tensor.dtype(), tensor.shape(), elements,
              tensor.size() > limit ? ", ..." : "");
}

}  // namespace outlive
