// The bits of `exact` and `exact_tensor_core`, which no release may change.

#include <gmock/gmock.h>

#include <cmath>

#include "autodiff/cases/cases.hpp"
#include "support/digest.hpp"

namespace outlive::test {
namespace {

using Floats = std::vector<float>;

Tensor computed(const std::function<Value(Tape&)>& record) {
  Tape tape;
  const Value output = record(tape);
  return std::move(tape).finish().interpret({output}, {}).front();
}

TEST(Exact, ACastRoundsOnceAndEveryNanIsTheSame) {
  EXPECT_EQ(computed([](Tape& tape) {
              return cast(constant(tape, 1 + 0x1p-8 + 0x1p-30), DType::bf16);
            }).item<double>(),
            1.0078125);
  const Tensor nans =
      computed([](Tape& tape) { return -log(constant(tape, Floats{-1, -NAN})) * 0; });
  EXPECT_EQ(nans, Tensor(DType::f32, {2}, [] {
              const Tensor bits = std::array{0x7fc00000U, 0x7fc00000U};
              return std::vector(bits.bytes().begin(), bits.bytes().end());
            }()));
}

TEST(Exact, ASumIsAPairwiseTreeInF32OrWider) {
  EXPECT_EQ(computed([](Tape& tape) { return sum(filled(tape, DType::f32, {1 << 25}, 1)); }),
            Tensor(33554432.0F));
  EXPECT_EQ(
      computed([](Tape& tape) { return sum(filled(tape, DType::bf16, {3, 256}, 1)); }).item<int>(),
      768);
  // ((2^24 + 1) + (1 + 1)) + 1, where each tie goes to the even neighbour.
  EXPECT_EQ(computed([](Tape& tape) { return sum(constant(tape, Floats{0x1p24, 1, 1, 1, 1})); }),
            Tensor(0x1p24F + 4));
}

TEST(Exact, AProductAddsFusedChainsOf256) {
  std::mt19937 random(1);
  const Tensor a = drawn(random, {600}).cast(DType::f32);
  const Tensor b = drawn(random, {600}).cast(DType::f32);
  const std::array factors{a.to<float>(), b.to<float>()};
  std::array<float, 3> chains{};
  for (std::size_t i = 0; i < 600; ++i)
    chains[i / 256] = std::fma(factors[0][i], factors[1][i], chains[i / 256]);
  const Tensor expected = chains[0] + chains[1] + chains[2];
  EXPECT_EQ(computed([&](Tape& tape) { return matmul(constant(tape, a), constant(tape, b)); }),
            expected);
  const auto image = [](Tape& tape, const Tensor& tensor) {
    return constant(tape, tensor.reshape({1, 20, 5, 6}));
  };
  EXPECT_EQ(computed([&](Tape& tape) {
              return reshape(convolution(image(tape, a), image(tape, b)), {});
            }),
            expected);
}

TEST(Exact, AGradientDoesNotDependOnTheOrderOfRecording) {
  const auto gradient = [](const std::array<int, 3>& order) {
    return computed([&](Tape& tape) {
      const Value x = constant(tape, 1.0F);
      std::array<Value, 3> terms;
      for (const int i : order) terms[i] = x * std::array{0x1p24F, 1.0F, -0x1p24F}[i];
      return grad(terms[0] + terms[1] + terms[2], x);
    });
  };
  for (std::array order{0, 1, 2}; std::ranges::next_permutation(order).found;)
    EXPECT_EQ(gradient(order), gradient({0, 1, 2}));
}

TEST(Exact, DrawsFollowPhiloxAndTheirKeys) {
  const auto key = [](Tape& tape) { return constant(tape, std::array<std::int64_t, 2>{}); };
  EXPECT_EQ(computed([&](Tape& tape) { return uniform(key(tape), DType::f32, {2}) * 0x1p24; }),
            Tensor(Floats{0x6627e8, 0xe169c5}));
  for (const DType dtype : {DType::f64, DType::f32, DType::bf16}) {
    const Tensor whole = computed([&](Tape& tape) { return normal(key(tape), dtype, {40'003}); });
    EXPECT_EQ(whole, computed([&](Tape& tape) {
                return concatenate({normal(key(tape), dtype, {3}),
                                    normal(next_key(key(tape), dtype, {3}), dtype, {40'000})});
              }));
    for (const auto& [order, moment] : {std::pair{1, 0.0}, {2, 1.0}, {4, 3.0}}) {
      const auto of_order = [&, k = order](Tape& tape) {
        return mean(power(cast(constant(tape, whole), DType::f64), k));
      };
      EXPECT_NEAR(computed(of_order).item<double>(), moment, 0.03 * order);
    }
    EXPECT_LT(
        computed([&](Tape& tape) { return max(uniform(key(tape), dtype, {5000})); }).item<double>(),
        1);
  }
}

std::uint64_t digest_of(DType dtype, const std::vector<OpCase>& cases = basic_cases(),
                        Numerics numerics = Numerics::exact) {
  Digest digest;
  for (const OpCase& each : cases) {
    Tape tape;
    Values inputs;
    Values reals;
    for (const Tensor& input : each.inputs) {
      inputs.push_back(input.dtype() == DType::f64
                           ? reals.emplace_back(constant(tape, input.cast(dtype)))
                           : constant(tape, input));
    }
    const Value output = each.function(inputs);
    Values outputs =
        vjp({output}, reals,
            {normal(constant(tape, std::array<std::int64_t, 2>{1, 2}), dtype, output.shape())});
    outputs.push_back(output);
    for (const Tensor& tensor : std::move(tape).finish().interpret(outputs, {}, {}, numerics))
      digest.add(tensor);
  }
  return digest.value;
}

// A new case changes these too. Add it in a commit of its own.
TEST(Exact, TheValuesAndGradientsOfAllOpsHaveTheirDigests) {
  EXPECT_EQ(digest_of(DType::f64), 0xb560c9e751369797U);
  EXPECT_EQ(digest_of(DType::f32), 0xf8aae59e49e14b31U);
  EXPECT_EQ(digest_of(DType::f16), 0x90cc5e9e05704c7fU);
  EXPECT_EQ(digest_of(DType::bf16), 0xd92919b97ab9902bU);
}

TEST(Exact, TheFurtherOpsHaveTheirDigests) {
  EXPECT_EQ(digest_of(DType::f64, further_cases()), 6660504727587579520U);
  EXPECT_EQ(digest_of(DType::f32, further_cases()), 7408367429654588806U);
  EXPECT_EQ(digest_of(DType::f16, further_cases()), 11136527304289801927U);
  EXPECT_EQ(digest_of(DType::bf16, further_cases()), 14783267481302432044U);
}

TEST(ExactTensorCore, ProductsConvolutionsAndAttentionHaveTheirDigests) {
  constexpr Numerics numerics = Numerics::exact_tensor_core;
  EXPECT_EQ(digest_of(DType::bf16, tensor_core_cases(), numerics), 0x3e113a393afb4b98U);
  EXPECT_EQ(digest_of(DType::f16, tensor_core_cases(), numerics), 0x613dbb193e53938cU);
}

TEST(ExactTensorCore, ItDiffersFromExactInEachOfThoseCasesAndOnlyIn16Bits) {
  for (const OpCase& each : tensor_core_cases()) {
    for (const DType dtype : {DType::bf16, DType::f16, DType::f32}) {
      EXPECT_EQ(digest_of(dtype, {each}, Numerics::exact_tensor_core) == digest_of(dtype, {each}),
                dtype == DType::f32)
          << each.name << " in " << to_string(dtype);
    }
  }
}

}  // namespace
}  // namespace outlive::test
