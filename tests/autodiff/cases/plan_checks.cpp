#include "autodiff/cases/plan_checks.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "autodiff/cases/error_bounds.hpp"
#include "support/random_network.hpp"
#include "support/same_bits.hpp"

namespace outlive::test {
namespace {

std::uint64_t setting(const char* variable, std::uint64_t otherwise) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? std::stoull(value) : otherwise;
}

// The second run starts from the updates of the first, and from its leavings in working memory.
testing::AssertionResult follows_the_interpreter(const RandomNetwork& sample, const Plan& plan,
                                                 Numerics numerics) {
  Parameters parameters = sample.parameters;
  const State state = plan.load(parameters);
  for (int run = 1; run <= 2; ++run) {
    const std::vector expected =
        sample.network.interpret(sample.entry, parameters, sample.feeds, numerics);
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

// Only with such a product does `exact_tensor_core` differ from `exact`.
bool has_a_product_of_halves(const std::string& listing) {
  std::istringstream lines(listing);
  for (std::string line; std::getline(lines, line);) {
    const auto has = [&](const char* word) { return line.find(word) != std::string::npos; };
    if (has("f16[") && (has("matmul") || has("convolution") || has("attention"))) return true;
  }
  return false;
}

struct Sample {
  OpCase op;
  DType dtype;
};

// Compiling is what takes the time, so the cases take turns in the dtypes, starting with `turn`.
std::vector<Sample> samples(const std::vector<OpCase>& cases, std::size_t turn, bool with_edges,
                            const std::vector<DType>& dtypes) {
  const bool every = setting("OUTLIVE_EVERY_DTYPE", 0) == 1;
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
  explicit Batch(std::span<const Sample> samples) {
    for (const Sample& sample : samples) add(sample);
    network_ = std::move(tape_).finish();
  }

  const std::vector<std::string>& titles() const { return titles_; }

  std::string listing() const { return network_->listing(entry_); }

  std::vector<Tensor> interpreted(Numerics numerics) const {
    return network_->interpret(entry_.outputs, {}, feeds_, numerics);
  }

  std::vector<Bounded> bounds() const { return error_bounds(*network_, entry_.outputs, feeds_); }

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

  void add(const Sample& sample) {
    const auto real = [&](const Tensor& wide) { return input(wide.cast(sample.dtype)); };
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
    std::mt19937 random(2);
    const Values gradients = vjp({result}, reals, {real(drawn(random, result.shape()))});
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      entry_.outputs.push_back(gradients[i]);
      titles_.push_back(title + ", gradient " + std::to_string(i));
    }
  }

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

// In f32 and f64 the worst case of a long sum is far from what any device does, and would let a
// product in TF32 pass. So there an error must also be within that of 8 roundings and a sum that is
// 300 additions deep, relative to the greatest element and at least to the operands' size of 1.
double usual_error(DType dtype, const std::vector<double>& wanted) {
  if (size_of(dtype) == 2) return INFINITY;
  double scale = 1;
  for (const double value : wanted) scale = std::max(scale, std::abs(value));
  return scale * (8 + 300) * (dtype == DType::f64 ? 0x1p-53 : 0x1p-24);
}

testing::AssertionResult within(const Tensor& actual, const Bounded& bound) {
  if (actual.shape() != bound.value.shape())
    return testing::AssertionFailure() << "its shape is " << to_string(actual.shape());
  const std::vector values = actual.to<double>();
  const std::vector wanted = bound.value.to<double>();
  const std::vector errors = bound.error.to<double>();
  const double usual = usual_error(actual.dtype(), wanted);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double most = std::min(errors[i], usual);
    if (std::abs(values[i] - wanted[i]) <= most) continue;
    return testing::AssertionFailure() << "element " << i << " is " << values[i] << ", not within "
                                       << most << " of " << wanted[i];
  }
  return testing::AssertionSuccess();
}

// A bound that zeros keep to proves nothing, so that fails too. The one exception passes through
// the slopes of four saturated tanhs, which have hardly a right digit in bf16.
void expect_within_bounds(const Batch& batch, std::initializer_list<std::vector<Tensor>> runs) {
  const std::vector bounds = batch.bounds();
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    const std::string& title = batch.titles()[i];
    for (const std::vector<Tensor>& results : runs)
      EXPECT_TRUE(within(results.at(i), bounds[i])) << title;
    const Tensor zeros = Tensor::filled(DType::bf16, bounds[i].value.shape());
    if (title == "scan in bf16, gradient 0" || bounds[i].value.to<double>() == zeros.to<double>())
      continue;
    EXPECT_FALSE(within(zeros, bounds[i])) << "zeros would pass for " << title;
  }
}

std::vector<DType> all_floats() { return {DType::f32, DType::bf16, DType::f64, DType::f16}; }
std::vector<DType> halves() { return {DType::bf16, DType::f16}; }

}  // namespace

void expect_exact(const Compile& compile, const std::vector<OpCase>& cases, std::size_t turn,
                  Numerics numerics) {
  const bool all = numerics == Numerics::exact;
  std::vector chosen = samples(cases, turn, /*with_edges=*/true, all ? all_floats() : halves());
  std::erase_if(chosen, [&](const Sample& sample) {
    return !all && !has_a_product_of_halves(Batch({&sample, 1}).listing());
  });
  ASSERT_FALSE(chosen.empty());
  in_batches(chosen, [&](std::span<const Sample> some) {
    const Batch batch(some);
    const std::vector results = batch.compiled(compile);
    const std::vector expected = batch.interpreted(numerics);
    ASSERT_EQ(results.size(), expected.size());
    for (std::size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(same_bits(results[i], expected[i])) << batch.titles()[i];
  });
}

void expect_close(const Compile& compile, const std::vector<OpCase>& cases, std::size_t turn) {
  in_batches(samples(cases, turn, /*with_edges=*/false, all_floats()),
             [&](std::span<const Sample> some) {
               const Batch batch(some);
               expect_within_bounds(batch, {batch.compiled(compile)});
             });
}

void expect_close_interpreter(const std::vector<OpCase>& cases) {
  for (const DType dtype : all_floats()) {
    const Batch batch(samples(cases, 0, /*with_edges=*/false, {dtype}));
    expect_within_bounds(batch, {batch.interpreted(Numerics::exact),
                                 batch.interpreted(Numerics::exact_tensor_core)});
  }
}

void expect_exact_transformer(const Compile& compile, DType compute, Numerics numerics) {
  const Transformer model(compute, nn::AdamW{});
  const RandomNetwork sample{model.network, model.step, model.network.parameters(), model.feeds};
  EXPECT_TRUE(follows_the_interpreter(sample, compile(model.network, model.step), numerics));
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

void expect_exact_random_networks(const Compile& compile, std::uint64_t first, std::uint64_t count,
                                  Numerics numerics) {
  int checked = 0;
  for_each_seed(first, count, [&](std::uint64_t seed, std::uint64_t most_steps) {
    const RandomNetwork sample = random_network(seed, most_steps);
    const std::string listing = sample.network.listing(sample.entry);
    if (numerics != Numerics::exact && !has_a_product_of_halves(listing)) return;
    ++checked;
    SCOPED_TRACE(listing);
    const Plan plan = compile(sample.network, sample.entry);
    EXPECT_TRUE(follows_the_interpreter(sample, plan, numerics)) << plan.describe();
  });
  EXPECT_GT(checked, 0);
}

}  // namespace outlive::test
