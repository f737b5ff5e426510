// What a key or a value holds has no effect on the queries from which it is hidden.

#include <map>
#include <numeric>

#include <outlive/nn/layers.hpp>
#include <outlive/plan.hpp>

#include "autodiff/cases/cases.hpp"
#include "conformance/dnn_support.hpp"

namespace outlive::test::layers {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// Attention with 4 heads of q over 2 of k and v, and 8 features.
struct Hiding {
  static constexpr std::int64_t heads = 4;
  static constexpr std::int64_t key_heads = 2;
  static constexpr std::int64_t features = 8;

  std::string name;
  std::int64_t queries = 16;
  std::int64_t keys = 16;
  bool causal = false;
  std::int64_t window = 0;
  Shape mask{};  // Of rank 4, if there is one.
  bool boolean = false;

  // The mask hides the last keys, which are spoilt, from all but the last queries. If it has a row
  // for each query, it also hides every key from query 1.
  std::int64_t spoilt() const { return keys - 3; }
  bool masks(std::int64_t head, std::int64_t query, std::int64_t key) const {
    if (mask.empty()) return false;
    if (mask[2] > 1 && query == 1) return true;
    return key >= spoilt() && (mask[2] == 1 || query < queries - 2) && (mask[1] == 1 || head != 3);
  }
  bool sees(std::int64_t head, std::int64_t query, std::int64_t key) const {
    return !masks(head, query, key) && (!causal || key <= query) &&
           (window == 0 || std::abs(key - query) < window);
  }

  Tensor bias() const {
    std::vector<double> values(count_of(mask));
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = masks(along(mask, 1, i), along(mask, 2, i), along(mask, 3, i)) ? -inf : 0;
    return {values, mask};
  }
};

// The operands, which bf16 holds exactly, and the results from only the pairs that see each other.
class Spoilt {
 public:
  // The two key heads differ in what is spoilt: only values, or keys too.
  explicit Spoilt(const Hiding& hiding) : hiding_(hiding) {
    const auto at = [&](std::int64_t head, std::int64_t key, std::int64_t feature) {
      return (head * hiding.keys + hiding.spoilt() + key) * width + feature;
    };
    v_[at(0, 0, 1)] = inf;
    v_[at(0, 1, 2)] = -inf;
    v_[at(0, 2, 1)] = -inf;
    v_[at(0, 2, 5)] = not_a_number;
    k_[at(1, 1, 3)] = not_a_number;
    k_[at(1, 2, 0)] = inf;
    v_[at(1, 1, 0)] = not_a_number;
    if (!hiding.mask.empty() && hiding.mask[2] > 1) q_[width] = not_a_number;
    for (std::int64_t row = 0; row < Hiding::heads * hiding.queries; ++row) attend(row);
  }

  // Returns q, k, v and dy.
  std::array<Tensor, 4> operands() const {
    const Shape of_queries{1, Hiding::heads, hiding_.queries, width};
    const Shape of_keys{1, Hiding::key_heads, hiding_.keys, width};
    return {Tensor(q_, of_queries), Tensor(k_, of_keys), Tensor(v_, of_keys),
            Tensor(dy_, of_queries)};
  }

  // `results` are y, dq, dk, dv and perhaps dbias. Each may be off by a share of its terms' sizes,
  // which is that of <outlive/dnn.hpp>. An infinite gradient may also come out as NaN.
  testing::AssertionResult holds(const std::vector<std::vector<double>>& results,
                                 DType dtype) const {
    const Real share = statistic_error(dtype, hiding_.keys) +
                       8 * width * unit_roundoff(accumulator(dtype)) + 4 * unit_roundoff(dtype);
    const Real underflow = dtype == DType::f16 ? 0x1p-24 * static_cast<Real>(hiding_.keys) : 0;
    const std::array wanted{&y_, &dq_, &dk_, &dv_, &dbias_};
    for (std::size_t which = 0; which < results.size(); ++which) {
      if (results[which].size() != wanted[which]->size())
        return testing::AssertionFailure() << "result " << which << " has another size";
      for (std::size_t i = 0; i < results[which].size(); ++i) {
        const double value = results[which][i];
        const auto [right, size] = (*wanted[which])[i];
        // A gradient starts from a rounded result, so it has that error and one of its own.
        const Real bound = (which > 0 ? 2 : 1) * (share * size + underflow) +
                           unit_roundoff(dtype) * std::abs(right);
        if (std::isfinite(right) ? std::abs(value - right) <= bound
            : which > 0          ? !std::isfinite(value)
            : std::isnan(right)  ? std::isnan(value)
                                 : value == right)
          continue;
        return testing::AssertionFailure()
               << hiding_.name << " in " << to_string(dtype) << ": element " << i << " of result "
               << which << " is " << value << ", not " << right;
      }
    }
    return testing::AssertionSuccess();
  }

 private:
  static constexpr std::int64_t width = Hiding::features;

  // A true result, and the sum of the sizes of its terms.
  struct Sum {
    double value = 0;
    double size = 0;

    void add(const Sum& term, double factor) {
      value += term.value * factor;
      size += term.size * std::abs(factor);
    }
  };

  std::vector<double> draw(std::int64_t rows) {
    return drawn(random_, {rows * width}).cast(DType::bf16).to<double>();
  }

  static double dot(const double* a, const double* b) {
    return std::inner_product(a, a + width, b, 0.0);
  }

  void attend(std::int64_t row) {
    const std::int64_t head = row / hiding_.queries;
    const std::int64_t query = row % hiding_.queries;
    const std::int64_t first = head / (Hiding::heads / Hiding::key_heads) * hiding_.keys;
    const double scale = 1 / std::sqrt(static_cast<double>(width));
    const std::int64_t own = row * width;
    std::map<std::int64_t, double> weights;
    double sum = 0;
    for (std::int64_t key = 0; key < hiding_.keys; ++key) {
      if (hiding_.sees(head, query, key))
        sum += weights[key] = std::exp(scale * dot(&q_[own], &k_[(first + key) * width]));
    }
    for (auto& [key, weight] : weights) {
      weight = std::isfinite(sum) ? weight / sum : not_a_number;
      for (int i = 0; i < width; ++i)
        y_[own + i].add({weight, weight}, v_[(first + key) * width + i]);
    }
    for (const auto& [key, weight] : weights) {
      const std::int64_t other = (first + key) * width;
      Sum slope;
      for (int i = 0; i < width; ++i) {
        slope.add({v_[other + i] - y_[own + i].value, std::abs(v_[other + i]) + y_[own + i].size},
                  weight * dy_[own + i]);
      }
      for (int i = 0; i < width; ++i) {
        dq_[own + i].add(slope, scale * k_[other + i]);
        dk_[other + i].add(slope, scale * q_[own + i]);
        dv_[other + i].add({weight, weight}, dy_[own + i]);
      }
      if (const Shape& mask = hiding_.mask; !mask.empty())
        dbias_[(head % mask[1] * mask[2] + query % mask[2]) * mask[3] + key].add(slope, 1);
    }
  }

  Hiding hiding_;
  std::mt19937 random_{3};
  std::vector<double> q_ = draw(Hiding::heads * hiding_.queries);
  std::vector<double> k_ = draw(Hiding::key_heads * hiding_.keys);
  std::vector<double> v_ = draw(Hiding::key_heads * hiding_.keys);
  std::vector<double> dy_ = draw(Hiding::heads * hiding_.queries);
  std::vector<Sum> y_ = std::vector<Sum>(q_.size());
  std::vector<Sum> dq_ = y_;
  std::vector<Sum> dk_ = std::vector<Sum>(k_.size());
  std::vector<Sum> dv_ = dk_;
  std::vector<Sum> dbias_ = std::vector<Sum>(count_of(hiding_.mask));
};

std::vector<Hiding> hidings() {
  return {{.name = "causal", .causal = true},
          {.name = "causal, with keys that no query sees", .queries = 9, .causal = true},
          {.name = "padding", .mask = {1, 1, 1, 16}, .boolean = true},
          {.name = "padding by -inf, and causal", .causal = true, .mask = {1, 1, 1, 16}},
          {.name = "padding for each head", .mask = {1, 4, 1, 16}, .boolean = true},
          {.name = "a row for each query", .mask = {1, 1, 16, 16}, .boolean = true},
          {.name = "rows of -inf, and causal", .causal = true, .mask = {1, 4, 16, 16}}};
}

// Each hiding with its gradients, in one network whose operands no compiler can fold.
class HidingNetwork {
 public:
  HidingNetwork(const std::vector<Hiding>& all, DType dtype) : dtype_(dtype) {
    Tape tape;
    const auto input = [&](const Tensor& tensor) {
      entry.inputs.push_back(tape.input(std::to_string(feeds.size()), dtype, tensor.shape()));
      feeds.push_back({entry.inputs.back(), tensor.cast(dtype)});
      return entry.inputs.back();
    };
    for (const Hiding& hiding : all) {
      const auto [q, k, v, dy] = cases_.emplace_back(hiding).operands();
      Values operands{input(q), input(k), input(v)};
      AttentionOptions options{.causal = hiding.causal};
      if (!hiding.mask.empty()) {
        const Value bias = input(hiding.bias());
        options.mask = hiding.boolean ? equal(bias, 0) : operands.emplace_back(bias);
      }
      const Value y = attention(operands[0], operands[1], operands[2], options);
      entry.outputs.push_back(y);
      for (const Value& gradient : vjp({y}, operands, {input(dy)}))
        entry.outputs.push_back(gradient);
      counts_.push_back(1 + operands.size());
    }
    network = std::move(tape).finish();
  }

  void expect(const std::vector<Tensor>& outputs) const {
    auto output = outputs.begin();
    for (std::size_t i = 0; i < cases_.size(); ++i) {
      std::vector<std::vector<double>> results(counts_[i]);
      for (std::vector<double>& result : results) result = output++->to<double>();
      EXPECT_TRUE(cases_[i].holds(results, dtype_));
    }
  }

  std::optional<Network> network;
  Entry entry;
  std::vector<Feed> feeds;

 private:
  DType dtype_;
  std::vector<Spoilt> cases_;
  std::vector<std::size_t> counts_;  // Of the outputs of each.
};

TEST(HiddenKeysOnATape, HaveNoEffectOnResultsOrGradients) {
  for (const DType dtype : floats) {
    const HidingNetwork all(hidings(), dtype);
    all.expect(all.network->interpret(all.entry.outputs, {}, all.feeds));
  }
}

TEST(HiddenKeysOnATape, ResultsOfZerosWouldNotPass) {
  const Spoilt spoilt(hidings()[2]);
  std::vector<std::vector<double>> results;
  const HidingNetwork one({hidings()[2]}, DType::bf16);
  for (const Tensor& output : one.network->interpret(one.entry.outputs, {}, one.feeds)) {
    results.emplace_back(output.size());
    EXPECT_FALSE(spoilt.holds(results, DType::bf16));
    results.back() = output.to<double>();
  }
}

TEST(HiddenKeysOnATape, HaveNoEffectOnTangents) {
  std::mt19937 random(1);
  const std::vector clean = drawn(random, {8}).to<double>();
  std::vector spoilt = clean;
  spoilt[6] = spoilt[7] = not_a_number;
  const auto first_tangents = [](const std::vector<double>& values, bool causal) {
    Tape tape;
    const Value x = constant(tape, Tensor(values, {1, 4, 2}));
    AttentionOptions options{.causal = causal};
    if (!causal) options.mask = arange(tape, 4) <= reshape(arange(tape, 4), {4, 1});
    const Value tangents = slice(jvp({attention(x, x, x, options)}, {x}, {x * x})[0], 1, 0, 3);
    return std::move(tape).finish().interpret({tangents}, {}, {})[0].to<double>();
  };
  for (const bool causal : {false, true})
    EXPECT_EQ(first_tangents(spoilt, causal), first_tangents(clean, causal));
}

TEST(HiddenKeysOnATape, AMaskOfIntegersIsRefused) {
  Tape tape;
  const Value x = tape.input("x", DType::f32, {1, 1, 4, 2});
  const Value mask = constant(tape, std::vector<std::int64_t>{1, 1, 0, 0});
  for (const DType dtype : {DType::i64, DType::i32, DType::u8}) {
    EXPECT_TRUE(throws([&] { attention(x, x, x, {.mask = cast(mask, dtype)}); },
                       ErrorKind::invalid_argument, {"must be boolean", "not_equal(mask, 0)"}));
  }
}

class HiddenKeys : public OnEachBackend {
 protected:
  static void check_commands(const Hiding& hiding, DType dtype) {
    const Device& device = shared();
    const Spoilt spoilt(hiding);
    const auto upload = [&](const Tensor& tensor) {
      const View view = device.alloc(dtype, tensor.shape());
      device.submit(Cast{device.upload(tensor.to<double>()).view(tensor.shape()), view});
      return view;
    };
    std::array<View, 4> operands;
    std::ranges::transform(spoilt.operands(), operands.begin(), upload);
    const auto& [q, k, v, dy] = operands;
    const View logsumexp = device.alloc(accumulator(dtype), {1, Hiding::heads, hiding.queries});
    std::vector<View> outputs;
    for (const View& like : {q, q, k, v}) outputs.push_back(device.alloc(dtype, like.shape()));
    std::optional<View> bias;
    std::optional<View> dbias;
    if (!hiding.mask.empty()) {
      bias = upload(hiding.bias());
      if (!hiding.boolean) dbias = outputs.emplace_back(device.alloc(dtype, hiding.mask));
    }
    device.submit(
        dnn::Attention{q, k, v, outputs[0], logsumexp, bias, {}, hiding.causal, hiding.window});
    device.submit(dnn::AttentionBackward{q,
                                         k,
                                         v,
                                         outputs[0],
                                         logsumexp,
                                         dy,
                                         outputs[1],
                                         outputs[2],
                                         outputs[3],
                                         bias,
                                         dbias,
                                         {},
                                         hiding.causal,
                                         hiding.window});
    std::vector<std::vector<double>> results;
    for (const View& output : outputs) {
      std::vector<double>& result = results.emplace_back();
      for (const Complex value : values_of(device, output)) result.push_back(value.real());
    }
    EXPECT_TRUE(spoilt.holds(results, dtype));
  }

  static void check_plan(const std::vector<Hiding>& some, DType dtype, Numerics numerics) {
    const HidingNetwork all(some, dtype);
    const Plan plan = compile(*all.network, all.entry, shared(), {.numerics = numerics});
    all.expect(plan.run(plan.load({}), all.feeds).get());
  }
};
OUTLIVE_ON_EACH_BACKEND(HiddenKeys);

// On a GPU, cuDNN serves most of those in bf16.
TEST_P(HiddenKeys, HaveNoEffectOnTheCommands) {
  for (const DType dtype : {DType::f64, DType::f32, DType::bf16}) {
    for (const Hiding& hiding : hidings()) check_commands(hiding, dtype);
    check_commands({.name = "a window", .window = 3}, dtype);
  }
  check_commands({.name = "several tiles", .queries = 256, .keys = 256, .causal = true},
                 DType::f16);
}

TEST_P(HiddenKeys, HaveNoEffectOnAPlan) {
  const std::vector all = hidings();
  check_plan({all[0], all[3], all[5]}, DType::f32, Numerics::repeatable);
  check_plan({all[6]}, DType::bf16, Numerics::exact_tensor_core);
  if (on_gpu()) check_plan({all[0], all[1]}, DType::bf16, Numerics::fast);
}

TEST_P(HiddenKeys, ACacheThatOverflowedServesANewPrompt) {
  Tape tape;
  const nn::MultiHeadAttention attend(
      nn::Scope(tape, 1, DType::f16), 8,
      {.heads = 2, .key_heads = 1, .causal = true, .cache = Shape{1, 8}});
  const auto entry_for = [&](std::int64_t tokens) {
    nn::Pass pass(nn::Pass::Mode::decoding);
    const Value x = tape.input("x" + std::to_string(tokens), DType::f16, {1, tokens, 8});
    const Value y = attend(x, pass);
    return Entry{{x}, {y}, pass.updates()};
  };
  const std::array entries{entry_for(3), entry_for(1)};
  const Network network = std::move(tape).finish();
  const std::array plans{compile(network, entries[0], shared()),
                         compile(network, entries[1], shared())};
  const auto run = [&](const State& state, std::size_t which, const Tensor& x) {
    return plans.at(which).run(state, {{entries.at(which).inputs[0], x.cast(DType::f16)}}).get()[0];
  };
  const auto generate = [&](const State& state) {
    std::mt19937 random(2);
    std::vector<double> all = run(state, 0, drawn(random, {1, 3, 8})).to<double>();
    for (const double y : run(state, 1, drawn(random, {1, 1, 8})).to<double>()) all.push_back(y);
    return all;
  };

  const State used = plans[0].load(network.parameters());
  run(used, 0, Tensor::filled(DType::f64, {1, 3, 8}, 1));
  run(used, 0, Tensor::filled(DType::f64, {1, 3, 8}, 1e5));
  Parameters left = used.download().get();
  ASSERT_FALSE(std::isfinite(left.at("values").to<double>()[std::size_t{5} * 4]));
  left.at("position") = std::int64_t{0};
  used.upload(left);
  EXPECT_EQ(generate(used), generate(plans[0].load(network.parameters())));
}

TEST_P(HiddenKeys, ABiasOfIntegersIsRefused) {
  const auto array = [] { return shared().alloc(DType::f32, {1, 1, 4, 4}); };
  const View mask = shared().alloc(DType::i64, {1, 1, 1, 4});
  EXPECT_REFUSED(shared().submit(dnn::Attention{array(), array(), array(), array(), {}, mask}),
                 "-inf where it is hidden");
  EXPECT_REFUSED(shared().submit(dnn::AttentionBackward{array(), array(), array(), array(),
                                                        shared().alloc(DType::f32, {1, 1, 4}),
                                                        array(), array(), array(), array(), mask}),
                 "-inf where it is hidden");
}

}  // namespace
}  // namespace outlive::test::layers
