#pragma once

// Conversion between all dtypes. The host compiler and NVRTC both build this file, which is why the
// backends agree on every bit, and why it includes nothing.

#ifdef __CUDACC_RTC__
#define OUTLIVE_MATH __device__ inline
#else
#define OUTLIVE_MATH inline
#endif

namespace outlive::math {

using Signed = long long;
using Bits = unsigned long long;

// DType's values.
enum class Type : unsigned char {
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

template <class T>
OUTLIVE_MATH T read(const void* address) {
#ifdef __CUDACC_RTC__
  return *static_cast<const T*>(address);
#else
  T value;
  __builtin_memcpy(&value, address, sizeof value);
  return value;
#endif
}

template <class T>
OUTLIVE_MATH void write(void* address, T value) {
#ifdef __CUDACC_RTC__
  *static_cast<T*>(address) = value;
#else
  __builtin_memcpy(address, &value, sizeof value);
#endif
}

template <class To, class From>
OUTLIVE_MATH To bit_cast(From from) {
#ifdef __CUDACC_RTC__
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
#else
  return __builtin_bit_cast(To, from);
#endif
}

constexpr Bits infinity_bits = 0x7ffULL << 52;
constexpr Bits nan_bits = 0xfffULL << 51;

OUTLIVE_MATH bool is_nan(double value) {
  return (bit_cast<Bits>(value) & ~(1ULL << 63)) > infinity_bits;
}

// A binary format of at most 16 bits. Without infinities, only the top code is NaN.
template <int exponent_bits, int fraction_bits, bool has_infinity>
struct Format {
  static constexpr int width = exponent_bits + fraction_bits;
  static constexpr int min_exponent = 2 - (1 << (exponent_bits - 1));
  static constexpr unsigned top = (1U << width) - 1;
  static constexpr unsigned overflow = has_infinity ? top >> fraction_bits << fraction_bits : top;

  static OUTLIVE_MATH unsigned narrow(double value) {
    if (is_nan(value)) return overflow | 1U << (fraction_bits - 1);
    const Bits bits = bit_cast<Bits>(value);
    const unsigned sign = static_cast<unsigned>(bits >> 63) << width;
    const int exponent = static_cast<int>(bits >> 52 & 0x7ff) - 1023;
    const int kept_exponent = exponent < min_exponent ? min_exponent : exponent;
    const int shift = 52 - fraction_bits + kept_exponent - exponent;
    if (shift > 53) return sign;
    const Bits significand = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
    const Bits to_even = (1ULL << (shift - 1)) - 1 + (significand >> shift & 1);
    // The hidden bit, and any carry out of the fraction, add themselves to the exponent.
    const unsigned code = (static_cast<unsigned>(kept_exponent - min_exponent) << fraction_bits) +
                          static_cast<unsigned>((significand + to_even) >> shift);
    return sign | (code < overflow ? code : overflow);
  }

  static OUTLIVE_MATH double widen(unsigned bits) {
    const Bits sign = static_cast<Bits>(bits >> width) << 63;
    const unsigned code = bits & top;
    if (has_infinity && code == overflow) return bit_cast<double>(sign | infinity_bits);
    if (code >= overflow) return bit_cast<double>(nan_bits);
    const int steps = code >> fraction_bits == 0 ? 0 : static_cast<int>(code >> fraction_bits) - 1;
    const unsigned significand = code - (static_cast<unsigned>(steps) << fraction_bits);
    const Bits scale = static_cast<Bits>(1023 + min_exponent + steps - fraction_bits) << 52;
    return significand * bit_cast<double>(sign | scale);
  }
};

using F16 = Format<5, 10, true>;
using BF16 = Format<8, 7, true>;
using F8E4M3 = Format<4, 3, false>;
using F8E5M2 = Format<5, 2, true>;

// Any element, held exactly.
struct Number {
  double real = 0;  // Of an integer past 2^53: rounded to odd, so that narrowing rounds once.
  double imaginary = 0;
  Bits integer = 0;  // Two's complement.
  bool is_integer = false;
  bool is_negative = false;
};

OUTLIVE_MATH Number from_real(double real, double imaginary = 0) {
  return {real, imaginary, 0, false, false};
}

OUTLIVE_MATH Number from_integer(Bits integer, bool is_negative = false) {
  Bits magnitude = is_negative ? 0 - integer : integer;
  if (magnitude >> 53 != 0) magnitude = (magnitude | ((magnitude & 0x7ff) + 0x7ff)) & ~0x7ffULL;
  const auto real = static_cast<double>(magnitude);
  return {is_negative ? -real : real, 0, integer, true, is_negative};
}

OUTLIVE_MATH Number from_signed(Signed value) {
  return from_integer(static_cast<Bits>(value), value < 0);
}

OUTLIVE_MATH Number load(Type type, const void* from) {
  const char* bytes = static_cast<const char*>(from);
  switch (type) {
    case Type::f64: return from_real(read<double>(from));
    case Type::f32: return from_real(read<float>(from));
    case Type::f16: return from_real(F16::widen(read<unsigned short>(from)));
    case Type::bf16: return from_real(BF16::widen(read<unsigned short>(from)));
    case Type::f8e4m3: return from_real(F8E4M3::widen(read<unsigned char>(from)));
    case Type::f8e5m2: return from_real(F8E5M2::widen(read<unsigned char>(from)));
    case Type::complex64: return from_real(read<float>(from), read<float>(bytes + 4));
    case Type::complex128: return from_real(read<double>(from), read<double>(bytes + 8));
    case Type::i8: return from_signed(read<signed char>(from));
    case Type::u8: return from_integer(read<unsigned char>(from));
    case Type::i32: return from_signed(read<int>(from));
    case Type::u32: return from_integer(read<unsigned>(from));
    case Type::i64: return from_signed(read<Signed>(from));
    case Type::u64: return from_integer(read<Bits>(from));
    case Type::boolean: return from_integer(read<unsigned char>(from) != 0 ? 1 : 0);
  }
  return {};
}

// Devices disagree on which NaN a conversion gives, so each store writes the same one.
OUTLIVE_MATH void store_f32(void* to, double value) {
  write(to, is_nan(value) ? 0x7fc00000U : bit_cast<unsigned>(static_cast<float>(value)));
}

OUTLIVE_MATH void store_f64(void* to, double value) {
  write(to, is_nan(value) ? nan_bits : bit_cast<Bits>(value));
}

OUTLIVE_MATH double real_as_f64(const Number& number) {
  if (!number.is_integer) return number.real;
  return number.is_negative ? static_cast<double>(static_cast<Signed>(number.integer))
                            : static_cast<double>(number.integer);
}

template <class T>
OUTLIVE_MATH void store_integer(void* to, const Number& number) {
  constexpr bool is_signed = static_cast<T>(-1) < static_cast<T>(1);
  constexpr int digits = 8 * sizeof(T) - (is_signed ? 1 : 0);
  constexpr T max = static_cast<T>(~0ULL >> (64 - digits));
  constexpr T min = static_cast<T>(~max);
  constexpr double past_max = 2.0 * static_cast<double>(1ULL << (digits - 1));
  if (number.is_integer) return write(to, static_cast<T>(number.integer));
  if (is_nan(number.real)) return write(to, static_cast<T>(0));
  if (number.real >= past_max) return write(to, max);
  write(to, number.real <= static_cast<double>(min) ? min : static_cast<T>(number.real));
}

OUTLIVE_MATH void store(Type type, void* to, const Number& number) {
  char* bytes = static_cast<char*>(to);
  switch (type) {
    case Type::f64: return store_f64(to, real_as_f64(number));
    case Type::f32: return store_f32(to, number.real);
    case Type::f16: return write(to, static_cast<unsigned short>(F16::narrow(number.real)));
    case Type::bf16: return write(to, static_cast<unsigned short>(BF16::narrow(number.real)));
    case Type::f8e4m3: return write(to, static_cast<unsigned char>(F8E4M3::narrow(number.real)));
    case Type::f8e5m2: return write(to, static_cast<unsigned char>(F8E5M2::narrow(number.real)));
    case Type::complex64: store_f32(to, number.real); return store_f32(bytes + 4, number.imaginary);
    case Type::complex128:
      store_f64(to, real_as_f64(number));
      return store_f64(bytes + 8, number.imaginary);
    case Type::i8: return store_integer<signed char>(to, number);
    case Type::u8: return store_integer<unsigned char>(to, number);
    case Type::i32: return store_integer<int>(to, number);
    case Type::u32: return store_integer<unsigned>(to, number);
    case Type::i64: return store_integer<Signed>(to, number);
    case Type::u64: return store_integer<Bits>(to, number);
    case Type::boolean: return write(to, number.real != 0 || number.imaginary != 0);
  }
}

}  // namespace outlive::math
