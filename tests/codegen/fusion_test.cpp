// How many passes over memory a GPU makes.

#include <gmock/gmock.h>

#include "autodiff/cases/transformer.hpp"
#include "codegen/emulation.hpp"

namespace outlive::test {
namespace {

using detail::codegen::Blueprint;
using Values = std::vector<Value>;

Blueprint planned(const std::function<Values(Tape&, const Value&)>& function) {
  Tape tape;
  const Value x = tape.input("x", DType::f32, {4096, 512});
  const Entry entry{{x}, function(tape, x)};
  return gpu_blueprint(std::move(tape).finish(), entry, Numerics::repeatable);
}

testing::AssertionResult is_one_pass(const Blueprint& blueprint) {
  return testing::AssertionResult(blueprint.steps.size() == 1 && blueprint.arena_bytes == 0)
         << blueprint.describe();
}

TEST(Fusion, ChainsNormsAndSoftmaxTakeOnePass) {
  EXPECT_TRUE(is_one_pass(planned([](Tape&, const Value& x) {
    return Values{transpose(tanh(slice(x, 1, 0, 512, 2) * 2 + 1))};
  })));
  EXPECT_TRUE(is_one_pass(planned([](Tape&, const Value& x) { return Values{softmax(x)}; })));
  EXPECT_TRUE(is_one_pass(
      planned([](Tape& tape, const Value& x) { return Values{nn::LayerNorm(tape, 512)(x)}; })));
  EXPECT_TRUE(is_one_pass(
      planned([](Tape& tape, const Value& x) { return Values{nn::RmsNorm(tape, 512)(x)}; })));
}

TEST(Fusion, CrossEntropyAndItsGradientReadTheLogitsOnce) {
  const Blueprint blueprint = planned([](Tape& tape, const Value& x) {
    const Value loss = nn::cross_entropy(x, minimum(arange(tape, 4096), 511));
    return Values{loss, grad(loss, x)};
  });
  EXPECT_LE(blueprint.steps.size(), 2) << blueprint.describe();
  EXPECT_LE(blueprint.arena_bytes, sizeof(float) * 4 * 4096) << blueprint.describe();
}

TEST(Fusion, TheGradientOfTheLogitsTakesTheirPlace) {
  constexpr std::int64_t classes = 8192;
  const Blueprint blueprint = planned([](Tape& tape, const Value& x) {
    const Value w = tape.state("w", Tensor::filled(DType::f32, {512, classes}));
    const Value logits = matmul(x, w);
    const Value loss = nn::cross_entropy(logits, arange(tape, 4096));
    return Values{loss, grad(loss, x)};
  });
  EXPECT_LT(blueprint.arena_bytes, sizeof(float) * classes * 4096 * 5 / 4) << blueprint.describe();
}

TEST(Fusion, ALayerKeepsNoGeluForItsGradient) {
  constexpr std::int64_t size = std::int64_t{256} * 64 * 1024;
  const auto bytes = [](std::int64_t layers) {
    const Transformer model(DType::bf16, nn::Sgd{}, {layers, 256, 64, 1024});
    return gpu_blueprint(model.network, model.step, Numerics::fast).arena_bytes;
  };
  // Two sums in f32; in bf16 two norms, the four arrays of attention, and the GELU's input.
  EXPECT_LT(bytes(3) - bytes(2), size * (2 * 4 + 2 * (2 + 4 + 4) + 1));
}

// The line of a training step's description that has these words.
std::string kernel_with(const std::string& words, Numerics numerics) {
  const Transformer model(DType::bf16, nn::Sgd{}, {1, 256, 64, 1024});
  const std::string all =
      gpu_blueprint(model.network, model.step, numerics, {{9, 0}, /*follows_the_rule=*/true})
          .describe();
  const std::size_t at = all.find(words);
  if (at == std::string::npos) return "";
  const std::size_t start = all.rfind('\n', at);
  return all.substr(start, all.find('\n', at) - start);
}

TEST(Fusion, AProductThatComputesAGeluKeepsItsSlope) {
  EXPECT_THAT(kernel_with("gelu_tanh, gelu_tanh_slope", Numerics::fast),
              testing::HasSubstr("on wgmma"));
}

TEST(Fusion, TheExactGradientOfAGeluIsTooLongForAnEpilogue) {
  EXPECT_THAT(kernel_with("tanh, subtract", Numerics::exact_tensor_core),
              testing::HasSubstr(" rows of "));
}

TEST(Fusion, AttentionLeavesOutInfinitiesWithoutCopies) {
  const auto steps = [](bool causal) {
    return planned([&](Tape&, const Value& x) {
             const Value heads = reshape(x, {64, 4, 64, 128});
             const Value some = slice(heads, 0, 0, 8);
             const Value y = attention(some, some, some, {.causal = causal});
             return Values{y, grad(sum(y * y), some)};
           })
        .steps.size();
  };
  // The one more step finds the first key whose value is not finite.
  EXPECT_LE(steps(true), steps(false) + 1);
}

TEST(Fusion, DeadRepeatedAndConstantWorkIsGone) {
  const Blueprint blueprint = planned([](Tape& tape, const Value& x) {
    sin(x);
    const Value known = cos(cast(arange(tape, 512), DType::f32) + constant(tape, 2.0F));
    return Values{exp(x) + exp(transpose(transpose(x))) + log(constant(tape, 3.0F)), known};
  });
  EXPECT_THAT(blueprint.describe(), testing::HasSubstr("2097152 elements: exp, 2 add\n"));
  EXPECT_THAT(blueprint.describe(), testing::Not(testing::HasSubstr("sin")));
}

TEST(Fusion, TheOptimizerTakesAFewLaunchesAndUpdatesInPlace) {
  const Transformer model(DType::f32, nn::AdamW{}, {4, 64, 8, 32});
  const Blueprint blueprint = gpu_blueprint(model.network, model.step, Numerics::repeatable);
  const auto updates = [&](const detail::codegen::Part& part) {
    return std::ranges::any_of(part.pointers, [&](const auto& pointer) {
      return pointer.written && blueprint.fused.ir()[pointer.node].is_leaf();
    });
  };
  EXPECT_LE(std::ranges::count_if(
                blueprint.steps,
                [&](const auto& step) { return std::ranges::any_of(step.parts, updates); }),
            6)
      << blueprint.describe();
  EXPECT_THAT(blueprint.fused.late_copies, testing::IsEmpty());
}

}  // namespace
}  // namespace outlive::test
