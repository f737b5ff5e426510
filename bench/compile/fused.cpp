// Functions that need to read and write each element only once, beside a copy.

#include <algorithm>
#include <cmath>

#include "compile/suite.hpp"

namespace bench {
namespace {

constexpr std::int64_t width = 1024;
constexpr std::int64_t rows = (std::int64_t{1} << 30) / sizeof(float) / width;

using Function = ol::Value (*)(ol::Tape&, const ol::Value&);

ol::Value chain(ol::Tape& /*tape*/, const ol::Value& x) {
  return maximum(tanh(x * 1.5 + 0.25) * x + x, 0.125) * 0.75 - 1;
}

ol::Value row_softmax(ol::Tape& /*tape*/, const ol::Value& x) { return softmax(x); }

ol::Value layer_norm(ol::Tape& tape, const ol::Value& x) {
  tape.parameter("weight", random_floats(width, 12'345));
  tape.parameter("bias", random_floats(width, 67'891));
  return ol::nn::LayerNorm(tape, width)(x);
}

struct Recorded {
  ol::Network network;
  ol::Entry entry;
};

Recorded recorded(Function function, std::int64_t count) {
  ol::Tape tape;
  const ol::Value x = tape.input("x", ol::DType::f32, {count, width});
  const ol::Entry entry{{x}, {function(tape, x)}};
  return {std::move(tape).finish(), entry};
}

// Against the interpreter, on 134 rows that are evenly spread from the first to the last.
void check(const ol::Device& device, Function function, const ol::View& x, const ol::View& y) {
  constexpr std::int64_t spacing = 1971;
  static_assert((rows - 1) % spacing == 0);
  const auto some_of = [&](const ol::View& view) {
    return device.download<float>(view.slice(0, 0, rows, spacing)).get();
  };
  const auto [network, entry] = recorded(function, (rows - 1) / spacing + 1);
  ol::Parameters parameters = network.parameters();
  const std::vector expected =
      network.interpret(entry, parameters, {{entry.inputs[0], some_of(x)}}).front().to<float>();
  // One rounding for each term of a row's sum.
  const float tolerance = width * 0x1p-24F * std::ranges::max(expected);
  require(std::ranges::equal(some_of(y), expected,
                             [&](float a, float b) { return std::abs(a - b) <= tolerance; }),
          "it differs from the interpreter's");
}

void measure(const Suite& suite, const std::string& name, Function function) {
  const ol::Device device = ol::Device::open(suite.device);
  const ol::View x = device.alloc(ol::DType::f32, {rows, width});
  const ol::View y = device.alloc(ol::DType::f32, {rows, width});
  device.submit(ol::random::Normal{.to = x, .key = {.seed = 1}});
  const auto [network, entry] = recorded(function, rows);
  const ol::Plan plan = suite.compile(name, network, entry, device, ol::Numerics::repeatable);
  const ol::Graph graph = plan.record(plan.load(network.parameters()), {x}, {y});
  repeat(device, graph, 1);
  check(device, function, x, y);
  await_spares(device);
  Row row{name, "us", "a device copy"};
  alternate(row, 12, per_call(20, [&](int calls) { repeat(device, graph, calls); }),
            per_call(20, [&](int calls) { repeat(device, ol::Copy{x, y}, calls); }));
  suite.print(row, device);
}

}  // namespace

void fused_rows(Suite& suite) {
  if (!suite.session.wants("compile", "fused")) return;
  const auto add = [&](const std::string& name, Function function) {
    suite.attempt(name, [&] { measure(suite, name, function); });
  };
  add("fused/chain", chain);
  add("fused/softmax", row_softmax);
  add("fused/layer_norm", layer_norm);
}

}  // namespace bench
