#pragma once

/// \file
/// These are the types of elements, and the C++ types that stand for them.

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include <outlive/detail/api.hpp>

namespace outlive {

/// Names the type of an array's elements. `complex64` is `std::complex<float>`, and `complex128` is
/// `std::complex<double>`.
enum class DType : std::uint8_t {
  f64,
  f32,
  f16,
  bf16,
  f8e4m3,
  f8e5m2,
  complex64,
  complex128,
  i8,
  u8,
  i32,
  u32,
  i64,
  u64,
  boolean,
};

/// Returns the name of a dtype.
OUTLIVE_API std::string_view to_string(DType dtype);

/// Returns the bytes of one element.
OUTLIVE_API std::size_t size_of(DType dtype);

namespace detail {
OUTLIVE_API std::uint16_t narrow_bits(DType dtype, double value);
OUTLIVE_API double widen_bits(DType dtype, std::uint16_t bits);

// Storage for a floating-point format that C++ lacks. It converts, and does no arithmetic.
template <DType format, class Bits>
struct SmallFloat {
  static constexpr DType dtype = format;

  SmallFloat() = default;
  explicit SmallFloat(double value) : bits(static_cast<Bits>(narrow_bits(format, value))) {}
  explicit operator double() const { return widen_bits(format, bits); }
  explicit operator float() const { return static_cast<float>(widen_bits(format, bits)); }

  Bits bits;
};
}  // namespace detail

/// This holds an f16 in its member `bits`. It has explicit conversions to `float` and to and from
/// `double`, which round as `Cast` does, and no arithmetic.
using Float16 = detail::SmallFloat<DType::f16, std::uint16_t>;

/// This holds a bf16, as `Float16` holds an f16.
using BFloat16 = detail::SmallFloat<DType::bf16, std::uint16_t>;

/// This holds an f8e4m3, as `Float16` holds an f16.
using Float8E4M3 = detail::SmallFloat<DType::f8e4m3, std::uint8_t>;

/// This holds an f8e5m2, as `Float16` holds an f16.
using Float8E5M2 = detail::SmallFloat<DType::f8e5m2, std::uint8_t>;

namespace detail {
template <class T, class... Options>
concept OneOf = (std::same_as<T, Options> || ...);
}

/// A C++ type that a buffer can hold.
template <class T>
concept Element =
    detail::OneOf<T, double, float, Float16, BFloat16, Float8E4M3, Float8E5M2, std::complex<float>,
                  std::complex<double>, signed char, unsigned char, int, unsigned, long,
                  unsigned long, long long, unsigned long long, bool>;

/// This is the dtype of a C++ type.
template <Element T>
inline constexpr DType dtype_of = [] {
  if constexpr (std::same_as<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::signed_integral<T>) {
    return sizeof(T) == 1 ? DType::i8 : sizeof(T) == 4 ? DType::i32 : DType::i64;
  } else if constexpr (std::unsigned_integral<T>) {
    return sizeof(T) == 1 ? DType::u8 : sizeof(T) == 4 ? DType::u32 : DType::u64;
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? DType::f32 : DType::f64;
  } else if constexpr (requires { T::dtype; }) {
    return T::dtype;
  } else {
    return sizeof(T) == 8 ? DType::complex64 : DType::complex128;
  }
}();

}  // namespace outlive
