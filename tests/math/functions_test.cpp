// The errors that docs/concepts/numerics.md states, against MPFR.

#include <gtest/gtest.h>
#include <mpfr.h>

#include <cmath>
#include <random>

#include "math/power.hpp"
#include "math/trigonometric.hpp"

namespace outlive::math {
namespace {

using Exact = std::function<int(mpfr_ptr result, mpfr_srcptr x, mpfr_srcptr y)>;

template <class T>
class Functions : public testing::Test {
 public:
  using Limits = std::numeric_limits<T>;

  Functions() { mpfr_inits2(128, x_, y_, right_, nullptr); }
  ~Functions() override { mpfr_clears(x_, y_, right_, nullptr); }

  // In units of the last place. Where the result rounds to no finite number or to 0, only the same
  // will do.
  double error_of(T ours, const Exact& exact, T x, T y = 0) {
    mpfr_set_d(x_, x, MPFR_RNDN);
    mpfr_set_d(y_, y, MPFR_RNDN);
    exact(right_, x_, y_);
    const auto rounded = static_cast<T>(mpfr_get_d(right_, MPFR_RNDN));
    if (std::isnan(rounded) || std::isnan(ours))
      return std::isnan(rounded) == std::isnan(ours) ? 0 : HUGE_VAL;
    if (std::signbit(rounded) != std::signbit(ours)) return HUGE_VAL;
    if (std::isinf(rounded) || mpfr_zero_p(right_)) return ours == rounded ? 0 : HUGE_VAL;
    const auto place =
        std::max<mpfr_exp_t>(mpfr_get_exp(right_), Limits::min_exponent) - Limits::digits;
    mpfr_sub_d(right_, right_, ours, MPFR_RNDN);
    mpfr_mul_2si(right_, right_, -place, MPFR_RNDN);
    return std::abs(mpfr_get_d(right_, MPFR_RNDN));
  }

  static std::vector<T> specials() {
    std::vector<T> all{Limits::quiet_NaN()};
    for (const T each : {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, T{1}, T{2}, T{3},
                         Limits::max(), Limits::infinity()}) {
      all.insert(all.end(), {each, -each});
    }
    return all;
  }

  // Numbers of every size, moderate ones, and those next to a multiple of a quarter turn.
  T draw(int kind) {
    const double u = std::uniform_real_distribution<double>(-1, 1)(random_);
    switch (kind % 5) {
      case 0: return bit_cast<T>(static_cast<typename Binary<T>::Word>(random_()));
      case 1: return static_cast<T>(u * Limits::max_exponent);
      case 2: return static_cast<T>(u * 6);
      case 3: return static_cast<T>(std::round(u * 50'000) * (two_pi / 4));
      default: return static_cast<T>(u);
    }
  }

  void expect_within(double bound, const char* name, T (*ours)(T),
                     int (*exact)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t)) {
    std::vector<T> arguments = specials();
    while (arguments.size() < samples)
      arguments.push_back(draw(static_cast<int>(arguments.size())));
    double worst = 0;
    for (const T x : arguments) {
      const double error = error_of(
          ours(x),
          [&](mpfr_ptr result, mpfr_srcptr of, mpfr_srcptr) {
            return exact(result, of, MPFR_RNDN);
          },
          x);
      ASSERT_LE(error, bound) << name << " of " << std::hexfloat << x;
      worst = std::max(worst, error);
    }
    RecordProperty(name, std::to_string(worst));
  }

  static constexpr std::size_t samples = 100'000;

 private:
  std::mt19937_64 random_{1};
  mpfr_t x_;
  mpfr_t y_;
  mpfr_t right_;
};
using Floats = testing::Types<float, double>;
TYPED_TEST_SUITE(Functions, Floats, );

TYPED_TEST(Functions, EachIsWithinItsStatedError) {
  this->expect_within(1.5, "exp", exp, mpfr_exp);
  this->expect_within(2, "expm1", expm1, mpfr_expm1);
  this->expect_within(1.5, "log", log, mpfr_log);
  this->expect_within(2, "log1p", log1p, mpfr_log1p);
  this->expect_within(3, "tanh", tanh, mpfr_tanh);
  this->expect_within(2.5, "sin", sin, mpfr_sin);
  this->expect_within(2.5, "cos", cos, mpfr_cos);
  this->expect_within(2, "erf", erf, mpfr_erf);
}

TYPED_TEST(Functions, PowersAreWithinOneLastPlaceAndExactWhereTheyCanBe) {
  using T = TypeParam;
  double worst = 0;
  const auto check = [&](T x, T y) {
    const double error = this->error_of(
        pow(x, y),
        [](mpfr_ptr result, mpfr_srcptr a, mpfr_srcptr b) {
          return mpfr_pow(result, a, b, MPFR_RNDN);
        },
        x, y);
    EXPECT_LE(error, 1) << std::hexfloat << x << " to " << y;
    worst = std::max(worst, error);
  };
  for (const T x : this->specials()) {
    for (const T y : this->specials()) check(x, y);
  }
  for (int i = 0; i < 100'000 && !this->HasFailure(); ++i) {
    const T x = this->draw(i);
    // Every other one spans the whole range of results.
    check(i % 2 == 0 ? x : std::abs(x),
          i % 2 == 0 ? std::round(this->draw(2)) : this->draw(1) / std::log2(std::abs(x)));
  }
  this->RecordProperty("power", std::to_string(worst));
  for (int base = 1; base < 250; ++base) {
    const auto x = static_cast<T>(base);
    EXPECT_EQ(pow(-x, T{3}), -x * x * x);
    EXPECT_EQ(pow(x * x, T{0.5}), x);
  }
}

TYPED_TEST(Functions, AnglesAreWithinTwoLastPlaces) {
  using T = TypeParam;
  double worst = 0;
  const auto check = [&](T y, T x) {
    const double error = this->error_of(
        atan2(y, x),
        [](mpfr_ptr result, mpfr_srcptr a, mpfr_srcptr b) {
          return mpfr_atan2(result, a, b, MPFR_RNDN);
        },
        y, x);
    EXPECT_LE(error, 2) << std::hexfloat << y << " over " << x;
    worst = std::max(worst, error);
  };
  for (const T y : this->specials()) {
    for (const T x : this->specials()) check(y, x);
  }
  for (int i = 0; i < 100'000 && !this->HasFailure(); ++i) check(this->draw(i), this->draw(i / 5));
  this->RecordProperty("atan2", std::to_string(worst));
}

}  // namespace
}  // namespace outlive::math
