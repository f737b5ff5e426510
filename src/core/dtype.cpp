#include "core/dtype.hpp"

#include <cstring>

#include <outlive/scalar.hpp>

#include "core/arithmetic_mode.hpp"

namespace outlive {

std::size_t size_of(DType dtype) { return static_cast<std::size_t>(detail::element_size(dtype)); }

void Scalar::store(DType dtype, void* destination) const {
  if (dtype == dtype_) {
    std::memcpy(destination, bytes_.data(), size_of(dtype));
  } else {
    const detail::StandardArithmetic standard;
    math::store(detail::math_type(dtype), destination,
                math::load(detail::math_type(dtype_), bytes_.data()));
  }
}

namespace detail {

std::uint16_t narrow_bits(DType dtype, double value) {
  std::array<std::uint16_t, 8> element{};  // Room for any dtype.
  math::store(math_type(dtype), element.data(), math::from_real(value));
  return element[0];
}

double widen_bits(DType dtype, std::uint16_t bits) {
  const std::array<std::uint16_t, 8> element{bits};
  return math::load(math_type(dtype), element.data()).real;
}

std::vector<DType> DTypeSet::list() const {
  std::vector<DType> dtypes;
  for (int i = 0; i < dtype_count; ++i) {
    if (contains(static_cast<DType>(i))) dtypes.push_back(static_cast<DType>(i));
  }
  return dtypes;
}

}  // namespace detail
}  // namespace outlive
