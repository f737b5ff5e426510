#include <gtest/gtest.h>

#include <bit>
#include <climits>
#include <cmath>
#include <limits>

#include <outlive/scalar.hpp>

namespace outlive {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

template <class T>
double rounded(double value) {
  return static_cast<double>(T(value));
}

// Walks every finite code. Values come from the format's definition, and between each two
// neighbours the midpoint must go to the even one and anything off it to the nearer.
template <class T>
void check_format(int fraction_bits, int bias, unsigned largest_code, double largest,
                  bool has_infinity) {
  const auto value_of = [&](unsigned code) {
    const int exponent = static_cast<int>(code >> fraction_bits);
    const double fraction = std::ldexp(code & ((1U << fraction_bits) - 1), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  };
  ASSERT_EQ(value_of(largest_code), largest);
  for (unsigned code = 0; code <= largest_code; ++code) {
    const double value = value_of(code);
    const double middle = (value + value_of(code + 1)) / 2;
    ASSERT_EQ(T(value).bits, code);
    ASSERT_EQ(rounded<T>(-value), -value);
    ASSERT_EQ(T(std::nextafter(middle, 0)).bits, code);
    ASSERT_EQ(T(middle).bits, code + code % 2);
    ASSERT_EQ(T(std::nextafter(middle, infinity)).bits, code + 1);
  }
  EXPECT_TRUE(std::signbit(rounded<T>(-1e-300)));
  EXPECT_EQ(rounded<T>(5e-324), 0);
  EXPECT_TRUE(std::isnan(rounded<T>(std::nan(""))));
  for (const double huge : {1e300, infinity}) {
    EXPECT_TRUE(has_infinity ? rounded<T>(-huge) == -infinity : std::isnan(rounded<T>(-huge)));
  }
}

TEST(Conversions, SmallFloatsRoundToNearestEven) {
  check_format<Float16>(10, 15, 0x7bff, 65504, true);
  check_format<BFloat16>(7, 127, 0x7f7f, 0x1.fep127, true);
  check_format<Float8E4M3>(3, 7, 0x7e, 448, false);
  check_format<Float8E5M2>(2, 15, 0x7b, 57344, true);
}

TEST(Conversions, WideIntegersRoundOnce) {
  // Just above a midpoint, by less than a double can hold.
  constexpr std::int64_t above_bf16_tie = (std::int64_t{1} << 62) + (std::int64_t{1} << 54) + 1;
  constexpr std::int64_t above_f32_tie = (std::int64_t{1} << 62) + (std::int64_t{1} << 38) + 1;
  EXPECT_EQ(static_cast<double>(Scalar(above_bf16_tie).to<BFloat16>()), 0x1p62 + 0x1p55);
  EXPECT_EQ(Scalar(-above_f32_tie).to<float>(), -(0x1p62F + 0x1p39F));
  EXPECT_EQ(Scalar((std::int64_t{1} << 53) + 2).to<double>(), 0x1p53 + 2);
  EXPECT_EQ(Scalar(UINT64_MAX).to<float>(), 0x1p64F);
  EXPECT_EQ(Scalar(INT64_MIN).to<double>(), -0x1p63);
}

TEST(Conversions, FloatsSaturateAndIntegersWrap) {
  EXPECT_EQ(Scalar(0x1p63).to<std::int64_t>(), INT64_MAX);
  EXPECT_EQ(Scalar(-infinity).to<std::int64_t>(), INT64_MIN);
  EXPECT_EQ(Scalar(0x1p63).to<std::uint64_t>(), std::uint64_t{1} << 63);
  EXPECT_EQ(Scalar(-1.5).to<unsigned>(), 0);
  EXPECT_EQ(Scalar(255.9).to<std::uint8_t>(), 255);
  EXPECT_EQ(Scalar(-128.9).to<std::int8_t>(), -128);
  EXPECT_EQ(Scalar(std::nan("")).to<int>(), 0);
  EXPECT_EQ(Scalar(300).to<std::uint8_t>(), 44);
  EXPECT_EQ(Scalar(-1).to<std::uint64_t>(), UINT64_MAX);
}

TEST(Conversions, BoolsComplexesAndNaNs) {
  EXPECT_TRUE(Scalar(std::complex(0.0, 1.0)).to<bool>());
  EXPECT_TRUE(Scalar(std::nan("")).to<bool>());
  EXPECT_FALSE(Scalar(-0.0).to<bool>());
  EXPECT_EQ(Scalar(std::complex(2.0, 3.0)).to<float>(), 2);
  EXPECT_EQ(Scalar(true).to<std::complex<float>>(), std::complex(1.0F, 0.0F));
  EXPECT_EQ(std::bit_cast<unsigned>(Scalar(-std::nan("77")).to<float>()), 0x7fc00000);
}

}  // namespace
}  // namespace outlive
