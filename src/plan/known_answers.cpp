#include "plan/known_answers.hpp"

#include <cmath>
#include <limits>
#include <random>

#include "math/convert.hpp"

namespace outlive::detail {
namespace {

using Terms = std::vector<std::pair<float, float>>;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float greatest = std::numeric_limits<float>::max();

KnownAnswer run_of(math::Type type, float accumulator, const Terms& terms, float sum = 0) {
  KnownAnswer run{.type = type, .accumulator = accumulator, .a = {}, .b = {}, .sum = sum};
  for (std::size_t i = 0; i < terms.size(); ++i) {
    math::store(type, &run.a[i], math::load(math::Type::f32, &terms[i].first));
    math::store(type, &run.b[i], math::load(math::Type::f32, &terms[i].second));
  }
  return run;
}

float value_of(math::Type type, unsigned short bits) {
  float value = 0;
  math::store(math::Type::f32, &value, math::load(type, &bits));
  return value;
}

// `tiny` and `huge` are the least and the greatest positive numbers of the type.
void add_common_answers(std::vector<KnownAnswer>& all, math::Type type, float tiny, float huge) {
  const auto add = [&](float accumulator, const Terms& terms, float sum) {
    all.push_back(run_of(type, accumulator, terms, sum));
  };
  // Infinities and NaNs are as in IEEE 754.
  add(0, {{0, infinity}}, not_a_number);
  add(0, {{infinity, 1}, {infinity, -1}}, not_a_number);
  add(infinity, {{infinity, -1}}, not_a_number);
  add(-infinity, {{1, 1}}, -infinity);
  add(not_a_number, {{1, 1}}, not_a_number);
  add(0, {{not_a_number, 0}}, not_a_number);
  add(0, {{tiny, infinity}}, infinity);

  // No sum is -0.
  add(-0.0F, Terms(16, {-0.0F, 1}), 0);
  add(-1, {{1, 1}}, 0);
  add(-0.0F, {{8192, 1}, {-8192, 1}, {-0x1p-13F, 1}}, 0);

  // A subnormal accumulator is kept, and a zero product cuts no other term.
  add(0x1p-149F, {}, 0x1p-149F);
  add(-0x1p-149F, {{0, huge}}, -0x1p-149F);
  add(1 + 0x1p-23F, {{0, huge}}, 1 + 0x1p-23F);
}

}  // namespace

std::vector<KnownAnswer> measured_answers() {
  std::vector<KnownAnswer> all;
  add_common_answers(all, math::Type::f16, 0x1p-24F, 65504);
  all.push_back(run_of(math::Type::f16, 0, {{0x1p-24F, 0x1p-24F}}, 0x1p-48F));
  all.push_back(run_of(math::Type::f16, 1 + 0x1p-23F, {{0x1p-24F, 65504}}, 0x1.00ffe2p0F));
  all.push_back(run_of(math::Type::f16, greatest, {{65504, 65504}}, greatest));

  add_common_answers(all, math::Type::bf16, 0x1p-133F, 0x1.fep127F);
  const auto add = [&](float accumulator, const Terms& terms, float sum) {
    all.push_back(run_of(math::Type::bf16, accumulator, terms, sum));
  };
  // No product overflows by itself. The sum does, from 2^128 on.
  add(0, {{0x1p64F, 0x1p64F}}, infinity);
  add(0, {{-0x1p100F, 0x1p100F}}, -infinity);
  add(0, {{0x1p100F, 0x1p100F}, {-0x1p100F, 0x1p100F}}, 0);
  add(1, {{0x1p64F, 0x1p64F}, {-0x1p64F, 0x1p64F}, {0x1p60F, 0x1p60F}}, 0x1p120F);
  add(-0x1p127F, {{0x1p64F, 0x1p64F}}, 0x1p127F);
  add(0, Terms(2, {0x1p127F, 1}), infinity);
  add(greatest, {{0x1p52F, 0x1p52F}}, infinity);
  add(greatest, {{0x1p52F, 0x1p51F}, {0x1p51F, 0x1p51F}}, greatest);
  add(0, {{0x1p100F, 0x1p100F}, {-infinity, 1}}, -infinity);
  add(-infinity, {{0x1p100F, 0x1p100F}}, -infinity);

  // The finest unit is 2^-158, or 2^-151 beside a subnormal accumulator.
  add(0, Terms(16, {0x1p-76F, 0x1p-77F}), 0x1p-149F);
  add(0, {{0x1p-75F, 0x1p-74F}, {-0x1p-79F, 0x1p-79F}}, 0);
  add(0, {{0x1p-75F, 0x1p-74F}, {-0x1p-79F, 0x1p-80F}}, 0x1p-149F);
  add(0x1p-148F, {{-0x1p-75F, 0x1p-76F}}, 0x1p-149F);
  add(0x1p-148F, {{-0x1p-76F, 0x1p-76F}}, 0x1p-148F);
  add(0, {{-0x1p-75F, 0x1p-75F}}, 0);
  add(-0x1p-149F, {{0x1p-75F, 0x1p-75F}}, 0);
  return all;
}

std::vector<KnownAnswer> computed_answers() {
  // The exponents of the factors: ordinary, widely spread, and among or near the subnormals.
  struct Exponents {
    math::Type type;
    int least;
    int count;
  };
  constexpr Exponents kinds[]{{math::Type::f16, -2, 4},    {math::Type::f16, -12, 24},
                              {math::Type::f16, -22, 10},  {math::Type::bf16, -2, 4},
                              {math::Type::bf16, -20, 40}, {math::Type::bf16, -78, 16}};
  std::mt19937 random(1);
  std::vector<KnownAnswer> all;
  for (const Exponents& kind : kinds) {
    const auto draw = [&] {
      const float fraction = static_cast<float>(random() >> 8) * 0x1p-23F - 1;
      return std::ldexp(fraction, kind.least + static_cast<int>(random() % kind.count));
    };
    for (int i = 0; i < 64; ++i) {
      Terms terms(math::tensor_run_length);
      for (auto& term : terms) term = {draw(), draw()};
      const float scale = draw();
      all.push_back(run_of(kind.type, scale * draw(), terms));
      all.back().sum = sum_by_rule(all.back());
    }
  }
  return all;
}

float sum_by_rule(const KnownAnswer& run) {
  return math::add_tensor_run(
      run.accumulator, math::tensor_run_length, math::least_exponent(run.type),
      [&](int i) { return value_of(run.type, run.a[i]); },
      [&](int i) { return value_of(run.type, run.b[i]); });
}

}  // namespace outlive::detail
