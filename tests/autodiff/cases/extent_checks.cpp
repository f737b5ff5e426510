#include "autodiff/cases/extent_checks.hpp"

#include <cmath>

#include "support/same_bits.hpp"

namespace outlive::test {
namespace {

void expect_alike(const std::vector<Tensor>& got, const std::vector<Tensor>& wanted,
                  double tolerance) {
  ASSERT_EQ(got.size(), wanted.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    ASSERT_EQ(to_string(got[i].shape()), to_string(wanted[i].shape())) << "output " << i;
    if (tolerance == 0) {
      EXPECT_TRUE(same_bits(got[i], wanted[i])) << "output " << i;
      continue;
    }
    const std::vector ours = got[i].to<double>();
    const std::vector theirs = wanted[i].to<double>();
    double scale = 0;
    for (const double each : theirs) scale = std::max(scale, std::abs(each));
    for (std::size_t at = 0; at < ours.size(); ++at)
      ASSERT_NEAR(ours[at], theirs[at], tolerance * scale) << "output " << i << ", element " << at;
  }
}

using Builder = std::function<Entry(Tape&, const Extent&, const Extent&)>;

void expect_at_sizes(const Compile& compile, const Builder& build, const Shape& most,
                     std::initializer_list<Shape> sizes, double tolerance) {
  Tape tape;
  const Entry entry = build(tape, Extent::dynamic("b", most[0]), Extent::dynamic("t", most[1], 2));
  const Network network = std::move(tape).finish();
  const Plan plan = compile(network, entry);
  const State state = plan.load({});
  std::mt19937 random(3);
  for (const Shape& size : sizes) {
    SCOPED_TRACE(to_string(size));
    Tape own;
    const Entry fixed = build(own, size[0], size[1]);
    std::vector<Feed> feeds;
    std::vector<Feed> fixed_feeds;
    for (const Value& input : fixed.inputs) {
      const bool counts = input.dtype() == DType::i32;
      const Tensor tensor =
          drawn(random, input.shape(), counts ? 0 : -1, counts ? 11 : 1).cast(input.dtype());
      feeds.push_back({entry.inputs[feeds.size()], tensor});
      fixed_feeds.push_back({input, tensor});
    }
    const std::vector wanted = std::move(own).finish().interpret(fixed.outputs, {}, fixed_feeds);
    expect_alike(network.interpret(entry.outputs, {}, feeds), wanted, 0);
    expect_alike(plan.run(state, feeds).get(), wanted, tolerance);
  }
}

}  // namespace

void expect_a_model_at_every_size(const Compile& compile, double tolerance) {
  const auto build = [](Tape& tape, const Extent& batch, const Extent& length) {
    const Value tokens = tape.input("tokens", DType::i32, {batch, length});
    const Value table = tape.input("table", DType::f32, {11, 16});
    const Value weight = tape.input("weight", DType::f32, {16, 16});
    const Value positions = tape.input("positions", DType::f32, {80, 16});
    const Value x = gather(table, tokens) + slice(positions, 0, 0, length);
    const Value centred = x - mean(x, -1, /*keep=*/true);
    const Value heads =
        permute(reshape(gelu_tanh(matmul(centred, weight)), {batch, length, 2, 8}), {0, 2, 1, 3});
    const Value mixed = attention(heads, heads, heads, {.causal = true});
    const Value logits =
        matmul(reshape(permute(mixed, {0, 2, 1, 3}), {batch, length, 16}), transpose(table));
    const Value predicted = slice(log_softmax(logits), 1, 0, length - 1);
    const Value loss = -mean(gather(predicted, slice(tokens, 1, 1, length), 2, 2));
    Values outputs = grad(loss, {table, weight, positions});
    outputs.insert(outputs.end(), {loss, logits, slice(flip(logits, 1), 1, 0, 1)});
    return Entry{{tokens, table, weight, positions}, outputs};
  };
  expect_at_sizes(compile, build, {9, 80}, {{1, 2}, {3, 17}, {9, 64}, {8, 80}, {2, 33}}, tolerance);
}

void expect_long_sums_at_every_size(const Compile& compile, double tolerance) {
  const auto build = [](Tape& tape, const Extent& rows, const Extent& length) {
    const Value x = tape.input("x", DType::f32, {rows, length});
    const Value joined =
        concatenate({x, slice(x, 1, 0, length, 2), filled(x, x.dtype(), {rows, 3}, 1)}, 1);
    return Entry{{x},
                 {sum(x, 1), sum(x, 0), sum(x), max(joined, 1), softmax(x), argmax(x, 1),
                  matmul(x, transpose(x)), cumulative_sum(x), top_k(x, 2).values, prod(x + 1, 0)}};
  };
  expect_at_sizes(compile, build, {40, 20'000},
                  {{1, 2}, {17, 255}, {40, 1025}, {3, 4097}, {2, 20'000}}, tolerance);
}

void expect_exact_dynamic_batches(const Compile& compile, std::size_t first, std::size_t every) {
  const std::vector<OpCase> all = op_cases();
  const Extent batch = Extent::dynamic("batch", 20);
  Tape tape;
  Entry entry;
  std::vector<Tensor> members;
  for (std::size_t i = first; i < all.size(); i += every) {
    const OpCase& each = all[i];
    Values rest;
    for (const Tensor& input : each.inputs)
      rest.push_back(constant(tape, input.dtype() == DType::f64 ? input.cast(DType::f32) : input));
    Extents shape{batch};
    for (const std::int64_t extent : each.inputs[0].shape()) shape.push_back(extent);
    const Value x = entry.inputs.emplace_back(tape.input(each.name, DType::f32, shape));
    members.push_back(each.inputs[0]);
    const Value y = vmap(
        [&](const Values& one) {
          rest[0] = one[0];
          return Values{each.function(rest)};
        },
        {x})[0];
    entry.outputs.insert(entry.outputs.end(), {y, grad(sum(y * y), x)});
  }
  const Network network = std::move(tape).finish();
  const Plan plan = compile(network, entry);
  for (const std::int64_t size : {1, 3, 20}) {
    std::vector<Feed> feeds;
    for (const Tensor& member : members) {
      std::vector<double> values;
      for (std::int64_t i = 0; i < size; ++i) {
        for (const double each : member.to<double>())
          values.push_back(each * (1 + static_cast<double>(i) / 16));
      }
      const Value& input = entry.inputs[feeds.size()];
      Shape shape = input.extents().most();
      shape[0] = size;
      feeds.push_back({input, Tensor(values, shape).cast(DType::f32)});
    }
    const std::vector got = plan.run(plan.load({}), feeds).get();
    const std::vector wanted = network.interpret(entry.outputs, {}, feeds);
    for (std::size_t i = 0; i < got.size(); ++i)
      EXPECT_TRUE(same_bits(got[i], wanted[i])) << entry.inputs[i / 2].name() << " at " << size;
  }
}

void expect_decoding_through_a_cache(const Compile& compile, std::int64_t capacity,
                                     double tolerance) {
  // What lies past the length must have no effect.
  const Tensor unused = Tensor::filled(DType::f32, {2, capacity, 16}, std::nan(""));
  Tape tape;
  const Value token = tape.input("token", DType::f32, {4, 1, 16});
  const Value cache = tape.state("cache", unused);
  const Value position = tape.state("position", std::int32_t{0});
  const Value written = dynamic_update(cache, 1, position, slice(token, 0, 0, 2));
  const auto so_far = [&] { return slice(written, 1, 0, extent_from(position + 1, capacity)); };
  const Entry entry{{token},
                    {attention(token, so_far(), so_far())},
                    {{cache, written}, {position, position + 1}}};
  const Network network = std::move(tape).finish();
  const Plan plan = compile(network, entry);
  EXPECT_EQ(plan.describe().find("copy"), std::string::npos) << plan.describe();

  std::mt19937 random(5);
  for (const std::int64_t start : {std::int64_t{0}, capacity / 2 - 1, capacity - 3}) {
    const Tensor before = drawn(random, {2, start, 16}).cast(DType::f32);
    Tape filling;
    const Value filled = dynamic_update(constant(filling, unused), 1, value_of(filling, 0),
                                        constant(filling, before));
    Parameters contents{{"cache", std::move(filling).finish().interpret({filled}, {})[0]},
                        {"position", static_cast<std::int32_t>(start)}};
    const State state = plan.load(contents);
    for (std::int64_t at = start; at < start + 3; ++at) {
      const Tensor next = drawn(random, token.shape()).cast(DType::f32);
      network.interpret(entry, contents, {{token, next}});
      Tape fixed;
      const Value seen = slice(constant(fixed, contents["cache"]), 1, 0, at + 1);
      const Value wanted = attention(constant(fixed, next), seen, seen);
      expect_alike(plan.run(state, {{token, next}}).get(),
                   std::move(fixed).finish().interpret({wanted}, {}), tolerance);
    }
    EXPECT_TRUE(same_bits(state.download().get().at("cache"), contents["cache"]));
  }
}

void expect_stores_like_the_interpreters(const Compile& compile, std::uint64_t seeds) {
  Tape tape;
  const Value at = tape.input("at", DType::i64, {});
  Entry entry{{at}};
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    std::mt19937 random(static_cast<unsigned>(seed));
    const Value state = tape.state(std::to_string(seed), drawn(random, {6, 4}).cast(DType::f32));
    Values versions{state};
    const auto any = [&] {
      return versions[random() % 3 == 0 ? random() % versions.size() : versions.size() - 1];
    };
    for (auto steps = 1 + random() % 3; steps-- > 0;) {
      const Value into = random() % 5 == 0 ? any() * 2 : any();
      const Value row =
          random() % 2 == 0 ? dynamic_slice(any(), 0, 4 - at, 1) + 1 : sum(any(), 0, /*keep=*/true);
      versions.push_back(dynamic_update(into, 0, at + static_cast<int>(random() % 2), row));
    }
    if (random() % 2 == 0) entry.outputs.push_back(any());
    if (random() % 2 == 0)
      entry.outputs.push_back(versions[random() % versions.size()] - versions.back());
    if (random() % 4 != 0) entry.updates.push_back({state, any()});
  }
  const Network network = std::move(tape).finish();
  const Plan plan = compile(network, entry);
  Parameters contents = network.parameters();
  const State state = plan.load(contents);
  for (const std::int64_t row : {1, 4, 2}) {
    expect_alike(plan.run(state, {{at, row}}).get(),
                 network.interpret(entry, contents, {{at, row}}), 0);
    const Parameters stored = state.download().get();
    for (const auto& [name, tensor] : stored)
      EXPECT_TRUE(same_bits(tensor, contents.at(name))) << "seed " << name;
  }
}

}  // namespace outlive::test
