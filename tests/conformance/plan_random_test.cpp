// Random networks against the interpreter. OUTLIVE_SEEDS is their number and OUTLIVE_FIRST_SEED the
// first; OUTLIVE_MOST_STEPS cuts each short, to find the step that brings a failure.

#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>

#include <outlive/plan.hpp>

#include "support/backends.hpp"
#include "support/random_network.hpp"
#include "support/same_bits.hpp"

namespace outlive::test {
namespace {

std::uint64_t setting(const char* variable, std::uint64_t otherwise) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? std::stoull(value) : otherwise;
}

// The second run starts from the updates of the first, and from its leavings in working memory.
testing::AssertionResult follows_the_interpreter(const RandomNetwork& sample, const Plan& plan) {
  Parameters parameters = sample.parameters;
  const State state = plan.load(parameters);
  for (int run = 1; run <= 2; ++run) {
    const std::vector expected = sample.network.interpret(sample.entry, parameters, sample.feeds);
    const std::vector outputs = plan.run(state, sample.feeds).get();
    if (outputs.size() != expected.size())
      return testing::AssertionFailure() << outputs.size() << " outputs, not " << expected.size();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (const auto same = same_bits(outputs[i], expected[i]); !same) {
        return testing::AssertionFailure()
               << "run " << run << ", output " << i << ": " << same.message();
      }
    }
    const Parameters stored = state.download().get();
    for (const auto& [name, tensor] : parameters) {
      if (const auto same = same_bits(stored.at(name), tensor); !same) {
        return testing::AssertionFailure()
               << "after run " << run << ", \"" << name << "\": " << same.message();
      }
    }
  }
  return testing::AssertionSuccess();
}

class RandomPlans : public OnEachBackend {};

TEST_P(RandomPlans, GiveTheInterpretersBitsInExact) {
  const std::uint64_t first = setting("OUTLIVE_FIRST_SEED", 0);
  const std::uint64_t count = setting("OUTLIVE_SEEDS", 10);
  const std::uint64_t most_steps = setting("OUTLIVE_MOST_STEPS", 1000);
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const RandomNetwork sample = random_network(seed, most_steps);
    const std::string title = "seed " + std::to_string(seed);
    try {
      const Plan plan =
          compile(sample.network, sample.entry, shared(), {.numerics = Numerics::exact});
      EXPECT_TRUE(follows_the_interpreter(sample, plan))
          << title << '\n'
          << sample.network.listing(sample.entry) << plan.describe();
    } catch (const std::exception& error) {
      ADD_FAILURE() << title << " threw: " << error.what() << '\n'
                    << sample.network.listing(sample.entry);
    }
  }
}

OUTLIVE_ON_EACH_BACKEND(RandomPlans);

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
