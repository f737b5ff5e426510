// What plans compute, against the interpreter.

#include <gmock/gmock.h>

#include <cmath>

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
  expect_exact_operations(in(Numerics::exact), 0);
}

TEST_P(PlanResults, OperationsAreWithinRoundoffInRepeatable) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has the same kernels in every numerics";
  expect_close_operations(in(Numerics::repeatable), 2);
}

TEST_P(PlanResults, OperationsAreWithinRoundoffInFast) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has the same kernels in every numerics";
  expect_close_operations(in(Numerics::fast), 3);
}

TEST_P(PlanResults, RandomNetworksHaveTheInterpretersBitsInExact) {
  expect_exact_random_networks(in(Numerics::exact), 0, 10);
}

OUTLIVE_ON_EACH_BACKEND(PlanResults);

// The test above is worth no more than its networks.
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
       {"input",  "parameter", "state",    "constant", "filled",  "arange",      "uniform",
        "add",    "subtract",  "multiply", "divide",   "power",   "maximum",     "minimum",
        "negate", "abs",       "exp",      "expm1",    "log",     "log1p",       "sqrt",
        "tanh",   "sin",       "cos",      "erf",      "compare", "where",       "convert",
        "custom", "reshape",   "permute",  "slice",    "pad",     "broadcast",   "concatenate",
        "sum",    "extreme",   "gather",   "scatter",  "matmul",  "convolution", "pool",
        "f64",    "f32",       "f16",      "bf16",     "i8",      "u8",          "i32",
        "u32",    "i64",       "bool"}) {
    EXPECT_TRUE(testing::Value(listings, testing::ContainsRegex("\\b" + name + "\\b"))) << name;
  }
}

}  // namespace
}  // namespace outlive::test
