#include "autodiff/cases/plan_checks.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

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

struct Sample {
  OpCase op;
  DType dtype;
};

// Compiling is what takes the time, so the cases take turns in the dtypes, starting with `turn`.
std::vector<Sample> samples(const std::vector<OpCase>& cases, std::size_t turn, bool with_edges) {
  const bool every = setting("OUTLIVE_EVERY_DTYPE", 0) == 1;
  const std::array dtypes{DType::f32, DType::bf16, DType::f64, DType::f16};
  std::vector<Sample> chosen;
  for (const OpCase& op : cases) {
    if (op.at_edges && !with_edges) continue;
    // A case's edges come right after it, and would otherwise never meet half of the dtypes.
    if (!op.at_edges) ++turn;
    for (std::size_t i = 0; i < (every ? dtypes.size() : 1); ++i)
      chosen.push_back({op, dtypes[(turn + i + (op.at_edges ? 1 : 0)) % dtypes.size()]});
  }
  return chosen;
}

// Many cases in one network. Their operands are inputs, which a compiler cannot fold.
class Batch {
 public:
  // With `in_f64`, operands are rounded to their dtypes all the same.
  Batch(std::span<const Sample> samples, bool in_f64) {
    for (const Sample& sample : samples) add(sample, in_f64 ? DType::f64 : sample.dtype);
    network_ = std::move(tape_).finish();
  }

  const std::vector<std::string>& titles() const { return titles_; }

  std::vector<Tensor> interpreted() const {
    return network_->interpret(entry_.outputs, {}, feeds_);
  }

  std::vector<Tensor> compiled(const Compile& compile) const {
    const Plan plan = compile(*network_, entry_);
    return plan.run(plan.load({}), feeds_).get();
  }

 private:
  Value input(const Tensor& tensor) {
    const Value value = tape_.input(std::to_string(feeds_.size()), tensor.dtype(), tensor.shape());
    entry_.inputs.push_back(value);
    feeds_.push_back({value, tensor});
    return value;
  }

  void add(const Sample& sample, DType dtype) {
    const auto real = [&](const Tensor& wide) {
      return input(wide.cast(sample.dtype).cast(dtype));
    };
    Values operands;
    Values reals;
    for (const Tensor& tensor : sample.op.inputs) {
      operands.push_back(tensor.dtype() == DType::f64 ? reals.emplace_back(real(tensor))
                                                      : input(tensor));
    }
    const Value result = sample.op.function(operands);
    const std::string title = sample.op.name + " in " + std::string(to_string(sample.dtype));
    entry_.outputs.push_back(result);
    titles_.push_back(title);
    const Values gradients = vjp({result}, reals, {real(drawn(random_, result.shape()))});
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      entry_.outputs.push_back(gradients[i]);
      titles_.push_back(title + ", gradient " + std::to_string(i));
    }
  }

  std::mt19937 random_{2};
  Tape tape_;
  std::optional<Network> network_;
  Entry entry_;
  std::vector<Feed> feeds_;
  std::vector<std::string> titles_;  // Of the outputs.
};

void in_batches(const std::vector<Sample>& all,
                const std::function<void(std::span<const Sample>)>& check) {
  constexpr std::size_t size = 48;
  for (std::size_t first = 0; first < all.size(); first += size)
    check(std::span(all).subspan(first, std::min(size, all.size() - first)));
}

double roundoff_of(DType dtype) {
  if (dtype == DType::f64) return 0x1p-53;
  return dtype == DType::f32 ? 0x1p-24 : dtype == DType::f16 ? 0x1p-11 : 0x1p-8;
}

// The first-order bound for a result that is rounded to its dtype at 8 steps on its way, and that
// holds a sum that is 300 additions deep, in f32 or wider. Longer sums are trees. Terms
// cancel, so it is relative to the greatest element, and at least to the operands' size of 1.
testing::AssertionResult within_roundoff(const Tensor& actual, const Tensor& reference) {
  if (actual.shape() != reference.shape())
    return testing::AssertionFailure() << "its shape is " << to_string(actual.shape());
  const std::vector values = actual.to<double>();
  const std::vector wanted = reference.to<double>();
  double scale = 1;
  for (const double value : wanted) scale = std::max(scale, std::abs(value));
  const double roundoff = roundoff_of(actual.dtype());
  const double bound = scale * (8 * roundoff + 300 * std::min(roundoff, roundoff_of(DType::f32)));
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i] - wanted[i]) <= bound) continue;
    return testing::AssertionFailure() << "element " << i << " is " << values[i] << ", not within "
                                       << bound << " of " << wanted[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace

void expect_exact(const Compile& compile, const std::vector<OpCase>& cases, std::size_t turn) {
  in_batches(samples(cases, turn, /*with_edges=*/true), [&](std::span<const Sample> some) {
    const Batch batch(some, /*in_f64=*/false);
    const std::vector results = batch.compiled(compile);
    const std::vector expected = batch.interpreted();
    ASSERT_EQ(results.size(), expected.size());
    for (std::size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(same_bits(results[i], expected[i])) << batch.titles()[i];
  });
}

void expect_close(const Compile& compile, const std::vector<OpCase>& cases, std::size_t turn) {
  in_batches(samples(cases, turn, /*with_edges=*/false), [&](std::span<const Sample> some) {
    const Batch batch(some, /*in_f64=*/false);
    const std::vector results = batch.compiled(compile);
    const std::vector references = Batch(some, /*in_f64=*/true).interpreted();
    ASSERT_EQ(results.size(), references.size());
    for (std::size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(within_roundoff(results[i], references[i])) << batch.titles()[i];
  });
}

void expect_exact_transformer(const Compile& compile, DType compute) {
  const Transformer model(compute, nn::AdamW{});
  const RandomNetwork sample{model.network, model.step, model.network.parameters(), model.feeds};
  EXPECT_TRUE(follows_the_interpreter(sample, compile(model.network, model.step)));
}

// A gradient has passed through some dozens of roundings to bf16, whose errors add up as a random
// walk. One that a library got wrong is off by about its own size.
void expect_close_transformer(const Plan& plan, const Transformer& model) {
  const Transformer wide(DType::f32, model.optimizer, model.shape);
  const Parameters before = wide.network.parameters();
  Parameters expected = before;
  const auto loss = wide.network.interpret(wide.step, expected, wide.feeds)[0].item<double>();
  const State state = plan.load(before);
  EXPECT_NEAR(plan.run(state, model.feeds).get()[0].item<double>(), loss, 0x1p-8 * loss);
  for (const auto& [name, tensor] : state.download().get()) {
    // No score depends on the keys' bias, whose gradient is therefore all roundoff.
    if (name.ends_with("key.bias")) continue;
    const std::vector old = before.at(name).to<double>();
    const std::vector wanted = expected.at(name).to<double>();
    double change = 0;
    double error = 0;
    for (std::size_t i = 0; const double value : tensor.to<double>()) {
      change += (wanted[i] - old[i]) * (wanted[i] - old[i]);
      error += (value - wanted[i]) * (value - wanted[i]);
      ++i;
    }
    EXPECT_LE(std::sqrt(error), 8 * 0x1p-8 * std::sqrt(change)) << name;
  }
}

void for_each_seed(std::uint64_t first, std::uint64_t count,
                   const std::function<void(std::uint64_t, std::uint64_t)>& check) {
  first = setting("OUTLIVE_FIRST_SEED", first);
  count = setting("OUTLIVE_SEEDS", count);
  const std::uint64_t most_steps = setting("OUTLIVE_MOST_STEPS", 1000);
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    EXPECT_NO_THROW(check(seed, most_steps));
  }
}

void expect_exact_random_networks(const Compile& compile, std::uint64_t first,
                                  std::uint64_t count) {
  for_each_seed(first, count, [&](std::uint64_t seed, std::uint64_t most_steps) {
    const RandomNetwork sample = random_network(seed, most_steps);
    SCOPED_TRACE(sample.network.listing(sample.entry));
    const Plan plan = compile(sample.network, sample.entry);
    EXPECT_TRUE(follows_the_interpreter(sample, plan)) << plan.describe();
  });
}

}  // namespace outlive::test
