// What plans compute, against the interpreter.

#include <gmock/gmock.h>

#include <cmath>

#include "autodiff/cases/image_network.hpp"
#include "autodiff/cases/plan_checks.hpp"
#include "support/backends.hpp"
#include "support/random_network.hpp"

namespace outlive::test {
namespace {

class PlanResults : public OnEachBackend {
 protected:
  static Compile in(Numerics numerics) {
    return [numerics](const Network& network, const Entry& entry) {
      return compile(network, entry, shared(), {.numerics = numerics});
    };
  }
};

TEST_P(PlanResults, OperationsHaveTheInterpretersBitsInExact) {
  expect_exact(in(Numerics::exact), op_cases(), 0);
}

TEST_P(PlanResults, OperationsAreWithinRoundoffInRepeatable) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has the functions of exact in every numerics";
  expect_close(in(Numerics::repeatable), op_cases(), 2);
}

TEST_P(PlanResults, OperationsAreWithinRoundoffInFast) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has the functions of exact in every numerics";
  expect_close(in(Numerics::fast), op_cases(), 3);
}

TEST_P(PlanResults, RandomNetworksHaveTheInterpretersBitsInExact) {
  expect_exact_random_networks(in(Numerics::exact), 0, 10);
}

TEST_P(PlanResults, LargeShapesHaveTheInterpretersBitsInExact) {
  expect_exact(in(Numerics::exact), large_cases(), 0);
}

TEST_P(PlanResults, LargeShapesAreWithinRoundoffInRepeatable) {
  expect_close(in(Numerics::repeatable), large_cases(), 1);
}

TEST_P(PlanResults, ATransformerHasTheInterpretersBitsInExact) {
  expect_exact_transformer(in(Numerics::exact), on_gpu() ? DType::bf16 : DType::f32);
}

constexpr Numerics tensor_core = Numerics::exact_tensor_core;

TEST_P(PlanResults, OperationsHaveTheInterpretersBitsInExactTensorCore) {
  expect_exact(in(tensor_core), op_cases(), 0, tensor_core);
}

TEST_P(PlanResults, LargeShapesHaveTheInterpretersBitsInExactTensorCore) {
  expect_exact(in(tensor_core), tensor_core_cases(), 0, tensor_core);
  if (on_gpu()) expect_exact(in(tensor_core), large_cases(), 0, tensor_core);
}

TEST_P(PlanResults, RandomNetworksHaveTheInterpretersBitsInExactTensorCore) {
  expect_exact_random_networks(in(tensor_core), 10, on_gpu() ? 100 : 25, tensor_core);
}

TEST_P(PlanResults, ATransformerHasTheInterpretersBitsInExactTensorCore) {
  if (!on_gpu()) GTEST_SKIP() << "the Trainer's test of a GPT covers this on the CPU";
  expect_exact_transformer(in(tensor_core), DType::bf16, tensor_core);
}

TEST_P(PlanResults, LibrariesServeMixedPrecision) {
  if (!on_gpu())
    GTEST_SKIP() << "the test of the emulated GPU has this plan on the CPU's libraries";
  const Transformer model(DType::bf16, nn::Sgd{.rate = 1}, {1, 128, 4, 160});
  for (const Numerics numerics : {Numerics::repeatable, Numerics::fast}) {
    const Plan plan = in(numerics)(model.network, model.step);
    if (shared().info().compute_capability.major == 9) {
      EXPECT_THAT(plan.describe(), testing::ContainsRegex("on wgmma[^\n]*gelu_tanh"));
    } else {
      EXPECT_THAT(plan.describe(), testing::AllOf(testing::HasSubstr("gelu_tanh, by cuBLASLt"),
                                                  testing::HasSubstr("attention_backward")));
    }
    expect_close_transformer(plan, model);
    if (numerics == Numerics::fast) continue;
    const auto stepped = [&] {
      const State state = plan.load(model.network.parameters());
      plan.run(state, model.feeds);
      return state.download().get();
    };
    EXPECT_TRUE(stepped() == stepped());
  }
}

TEST_P(PlanResults, ConvolutionsWithTheirChannelsLastHaveTheInterpretersResults) {
  if (!on_gpu()) GTEST_SKIP() << "only a GPU's plans keep channels last";
  ImageNetwork model;
  const Plan plan = compile(*model.network, model.entry({model.totals, model.tokens}), shared());
  model.expect_the_interpreters_results(plan, 2);
}

TEST_P(PlanResults, ALibraryServesALargeProductWithItsBias) {
  constexpr std::int64_t size = 704;
  Tape tape;
  const Value at = cast(arange(tape, size), DType::f32);
  const Value x = tape.input("x", DType::f32, {size, size});
  const Value y = matmul(x, transpose(x)) + at;
  const Network network = std::move(tape).finish();
  const Plan plan = compile(network, {y}, shared());
  EXPECT_THAT(plan.describe(), testing::HasSubstr("+ bias, by "));

  // Row i is i % 5 throughout, so that no sum is rounded.
  std::vector<float> rows(size * size);
  std::vector<float> expected(size * size);
  for (std::int64_t i = 0; i < size * size; ++i) {
    rows[i] = static_cast<float>(i / size % 5);
    expected[i] = static_cast<float>(i / size % 5 * (i % size % 5) * size + i % size);
  }
  EXPECT_EQ(plan.run(plan.load({}), {{x, Tensor(rows, x.shape())}}).get()[0].to<float>(), expected);
}

// The table in docs/concepts/numerics.md.
TEST_P(PlanResults, FunctionsStayInsideTheEnvelope) {
  std::mt19937 random(5);
  const Tensor points = drawn(random, {1 << 14}, -12, 12).cast(DType::f32);
  Tape tape;
  const Value x = tape.input("x", DType::f32, points.shape());
  const auto functions = [](const Value& of) {
    return std::vector{exp(of), log(abs(of)), erf(of), 3 / of, tanh(of)};
  };
  const Entry entry{{x}, functions(x)};
  const std::vector wide = functions(cast(x, DType::f64));
  const Network network = std::move(tape).finish();
  const std::vector references = network.interpret(wide, {}, {{x, points}});
  const std::vector arguments = points.to<double>();
  for (const Numerics numerics : {Numerics::repeatable, Numerics::fast}) {
    const Plan plan = in(numerics)(network, entry);
    const std::vector results = plan.run(plan.load({}), {{x, points}}).get();
    const bool fast = numerics == Numerics::fast;
    for (std::size_t which = 0; which < results.size(); ++which) {
      const std::vector wanted = references[which].to<double>();
      double worst = 0;
      for (std::size_t i = 0; const double value : results[which].to<double>()) {
        const double ulp = std::ldexp(1, std::ilogb(wanted[i]) - 23);
        const std::array bounds{(fast ? 2.5 + 1.173 * std::abs(arguments[i]) : 2.5) * ulp,
                                1.5 * ulp, 2.5 * ulp, (fast ? 2.5 : 0.5) * ulp,
                                fast ? 0x1p-21 : 2.5 * ulp};
        worst = std::max(worst, std::abs(value - wanted[i++]) / bounds.at(which));
      }
      EXPECT_LE(worst, 1) << "function " << which << " in " << to_string(numerics);
    }
  }
}

OUTLIVE_ON_EACH_BACKEND(PlanResults);

TEST(ErrorBounds, HoldTheInterpreterAndRefuseZeros) { expect_close_interpreter(op_cases()); }

// The test of random networks is worth no more than its networks.
TEST(RandomNetworks, HoldEveryPrimitiveAndDtypeAndMostlyGiveNumbers) {
  std::string listings;
  int outputs = 0;
  int with_numbers = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    auto [network, entry, parameters, feeds] = random_network(seed);
    listings += network.listing(entry);
    for (const Tensor& output : network.interpret(entry, parameters, feeds)) {
      const auto is_number = [](double x) { return std::isfinite(x) && x != 0; };
      ++outputs;
      if (std::ranges::any_of(output.to<double>(), is_number)) ++with_numbers;
    }
  }
  EXPECT_GT(with_numbers, outputs * 2 / 3);
  for (const std::string name :
       {"input",  "parameter", "state",    "constant", "filled", "arange",      "uniform",
        "add",    "subtract",  "multiply", "divide",   "power",  "maximum",     "minimum",
        "negate", "abs",       "exp",      "expm1",    "log",    "log1p",       "sqrt",
        "tanh",   "sin",       "cos",      "erf",      "less",   "where",       "convert",
        "custom", "reshape",   "permute",  "slice",    "pad",    "broadcast",   "concatenate",
        "sum",    "extreme",   "gather",   "scatter",  "matmul", "convolution", "pool",
        "f64",    "f32",       "f16",      "bf16",     "i8",     "u8",          "i32",
        "u32",    "i64",       "bool"}) {
    EXPECT_TRUE(testing::Value(listings, testing::ContainsRegex("\\b" + name + "\\b"))) << name;
  }
}

}  // namespace
}  // namespace outlive::test
