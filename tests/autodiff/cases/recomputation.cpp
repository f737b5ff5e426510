#include "autodiff/cases/recomputation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/dice.hpp"
#include "support/random_network.hpp"

namespace outlive::test {
namespace {

// Like `same_bits`, but that all NaNs are equal, and so are the two zeros.
testing::AssertionResult same_numbers(const Tensor& actual, const Tensor& expected) {
  if (actual == expected) return testing::AssertionSuccess();
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape())
    return testing::AssertionFailure() << to_string(actual) << " is not " << to_string(expected);
  const std::vector values = actual.to<double>();
  const std::vector wanted = expected.to<double>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] == wanted[i] || (std::isnan(values[i]) && std::isnan(wanted[i]))) continue;
    return testing::AssertionFailure() << "element " << i << " of " << to_string(actual.shape())
                                       << " is " << values[i] << ", not " << wanted[i];
  }
  return testing::AssertionResult(is_float(actual.dtype())) << "integers differ in their low bits";
}

// Outputs, each with a title, for a plan and the interpreter to agree on.
class Comparison {
 public:
  explicit Comparison(Tape tape = {}) : tape_(std::move(tape)) {}

  Tape& tape() { return tape_; }

  void feed(const Value& input, const Tensor& tensor) {
    entry_.inputs.push_back(input);
    feeds_.push_back({input, tensor});
  }

  Value input(const Tensor& tensor) {
    feed(tape_.input("fed" + std::to_string(feeds_.size()), tensor.dtype(), tensor.shape()),
         tensor);
    return entry_.inputs.back();
  }

  void add(const std::string& title, const Value& output) {
    titles_.push_back(title);
    entry_.outputs.push_back(output);
  }

  testing::AssertionResult run(const Compile& compile) && {
    const Network network = std::move(tape_).finish();
    Parameters parameters = network.parameters();
    const Plan plan = compile(network, entry_);
    const std::vector outputs = plan.run(plan.load(parameters), feeds_).get();
    const std::vector expected = network.interpret(entry_, parameters, feeds_);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (const auto same = same_numbers(outputs.at(i), expected[i]); !same) {
        return testing::AssertionFailure()
               << "output " << i << ", " << titles_[i] << ": " << same.message() << '\n'
               << network.listing(entry_) << plan.describe();
      }
    }
    return testing::AssertionSuccess();
  }

 private:
  Tape tape_;
  Entry entry_;
  std::vector<Feed> feeds_;
  std::vector<std::string> titles_;
};

Tensor normal_draws(const Shape& shape, std::uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count_of(shape));
  for (float& value : values) value = normal(random);
  return {values, shape};
}

Value is_finite(const Value& x) { return abs(x) < std::numeric_limits<double>::infinity(); }

// Adds consumers of `source` to the comparison. Their numbers are compared only if it `is_exact`.
void consume(Comparison& comparison, Dice& dice, const Value& source, bool is_exact) {
  // A GPU reads a long row twice, and reduces columns in a kernel of their own.
  Value x = cast(source, source.dtype() == DType::f64 ? DType::f64 : DType::f32);
  if (x.rank() == 0 || dice.one_in(3)) x = reshape(x, {x.size()});
  const std::int64_t axis = dice.below(x.rank());
  const std::int64_t extent = x.extent(axis);
  if (!dice.one_in(3)) x = x * (1 / 0.7);
  if (dice.one_in(2)) x = x + 0.3;

  const Value top = max(x, axis, /*keep=*/true);
  const Value odd = ~is_finite(top);
  const Value winner = argmax(x, axis);
  const Value has_gradient = grad(sum(top), x) > 0;
  comparison.add("argmax is inside its axis", winner < extent);
  comparison.add("max has a gradient", max(has_gradient, axis, /*keep=*/true) | odd);
  comparison.add("max is among the elements", equal(max(x - top, axis, /*keep=*/true), 0) | odd);
  comparison.add("no element is above max", (x <= top) | odd);

  const Value huge = x * 3e10;
  comparison.add("a softmax of huge values adds up to 1",
                 (abs(sum(softmax(huge, axis), axis) - 1) < 0.125) | ~is_finite(max(huge, axis)));

  // No compiler can know that these indices change nothing.
  std::vector<std::int64_t> places(extent);
  std::iota(places.begin(), places.end(), 0);
  const Value again = gather(x, comparison.input(places), axis);
  comparison.add("x - x is 0", equal(x - again, 0) | ~is_finite(x));

  if (!is_exact) return;
  comparison.add("argmax", winner);
  comparison.add("where max has its gradient", has_gradient);
  comparison.add("x - max", x - top);
  if (dice.one_in(3)) comparison.add("an output of the network", source);
}

}  // namespace

testing::AssertionResult finds_each_maximum(const Compile& compile, std::int64_t rows) {
  Comparison comparison;
  const Value x = comparison.input(normal_draws({rows, 20'000}, 1));
  const Value b = comparison.input(normal_draws({20'000}, 2));
  const double s = 1 / 0.7;
  const Value top = max(x * s, 1);
  comparison.add("argmax", argmax(x * s + b, 1));
  comparison.add("argmax with one bias", argmax(x * s + 0.3, 1));
  comparison.add("max", top);
  comparison.add("the gradient of max", grad(sum(top), x) > 0);
  comparison.add("that after a bias", grad(sum(max(x * s + b, 1)), x) > 0);
  return std::move(comparison).run(compile);
}

testing::AssertionResult has_a_softmax_of_huge_values(const Compile& compile, std::int64_t rows) {
  // The greatest score is far ahead, so in any numerics the others have the weight 0.
  Comparison comparison;
  const Value weights = softmax(comparison.input(normal_draws({rows, 20'000}, 1)) * 3e10);
  comparison.add("softmax", cast(weights, DType::bf16));
  return std::move(comparison).run(compile);
}

void expect_consistent_random_networks(const Compile& compile, std::uint64_t first,
                                       std::uint64_t count) {
  for_each_seed(first, count, [&](std::uint64_t seed, std::uint64_t most_steps) {
    const bool is_exact = seed % 2 == 0;
    const RandomNetwork sample =
        random_network(seed, most_steps, is_exact ? Arithmetic::reproducible : Arithmetic::any);
    Comparison comparison(sample.network.reopen());
    for (const auto& [input, tensor] : sample.feeds)
      comparison.feed(comparison.tape().recall(input), tensor);
    Dice dice(seed);
    int consumed = 0;
    for (const Value& output : sample.entry.outputs) {
      const Value source = comparison.tape().recall(output);
      // Compiling takes the time, so only the first few get consumers.
      if (source.size() > 0 && consumed++ < 3) {
        consume(comparison, dice, source, is_exact);
      } else if (is_exact) {
        comparison.add("an output of the network", source);
      }
    }
    EXPECT_TRUE(std::move(comparison).run(compile));
  });
}

}  // namespace outlive::test
