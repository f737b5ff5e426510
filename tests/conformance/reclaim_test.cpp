// The memory that Plans hold between their runs, and the views that a run may be given.

#include <gmock/gmock.h>

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

class PlanMemory : public OnEachBackend {
 protected:
  static constexpr std::int64_t side = 2048;  // A square of f32 takes 16 MiB.

  PlanMemory() {
    Tape tape;
    x = tape.input("x", DType::f32, {});
    const Value ones = filled(tape, DType::f32, {side, 2}, 1);
    y = max(matmul(matmul(ones * x, transpose(ones)), ones));
    network = std::move(tape).finish();
  }

  // Plans of one entry share their kernels, but no memory.
  std::vector<Plan> plans(const Device& device, int count) const {
    std::vector<Plan> made(count);
    for (Plan& plan : made) plan = compile(*network, {y}, device);
    EXPECT_GE(made.front().peak_memory(), 16 << 20);
    return made;
  }

  static std::int64_t in_use(const Device& device) {
    device.synchronize().get();
    return device.load().memory.in_use;
  }

  std::optional<Network> network;
  Value x;
  Value y;
};

TEST_P(PlanMemory, ThirtyPlansRunInTheRoomOfFifteen) {
  const Device device = open({.spares = 0, .memory_limit = 256 << 20});
  const std::vector<Plan> all = plans(device, 30);
  const State state = all.front().load({});
  std::vector<Future<std::vector<Tensor>>> runs;
  runs.reserve(all.size());
  for (const Plan& plan : all)
    runs.push_back(plan.run(state, {{x, static_cast<float>(runs.size())}}));
  for (std::size_t i = 0; i < runs.size(); ++i)
    EXPECT_EQ(runs[i].get().at(0).item<float>(), 2 * i * side);

  // Other allocations get that room too, and a plan that has lost its memory still runs.
  EXPECT_TRUE(device.alloc(DType::u8, {200 << 20}, uninitialized).valid());
  EXPECT_EQ(all.back().run(state, {{x, 1.0F}}).get().at(0).item<float>(), 2 * side);
  device.trim();
  EXPECT_LT(in_use(device), 1 << 20);
}

TEST_P(PlanMemory, GraphsShareTheWorkingMemoryAndTheLastOneFreesIt) {
  const Device device = open({.spares = 0});
  const Plan plan = plans(device, 1).front();
  const State state = plan.load({});
  const View from = device.upload(std::vector<float>{3});
  const View to = device.alloc<float>(1);
  EXPECT_LT(in_use(device), 1 << 20);
  {
    const Graph first = plan.record(state, {from}, {to});
    const std::int64_t with_one = in_use(device);
    const Graph second = plan.record(state, {from}, {to});
    device.trim();
    EXPECT_EQ(in_use(device), with_one);
    device.submit(first);
    EXPECT_EQ(device.download<float>(to).get().at(0), 6 * side);
  }
  EXPECT_TRUE(eventually([&] { return in_use(device) < 1 << 20; }));
}

TEST_P(PlanMemory, OneThatCanNeverFitIsRefusedByCompile) {
  const Device device = open({.spares = 0, .memory_limit = 8 << 20});
  EXPECT_TRUE(throws([&] { plans(device, 1); }, ErrorKind::out_of_memory));
}

TEST_P(PlanMemory, OutputsMayInterleaveButNotOverlap) {
  Tape tape;
  const Value a = tape.input("a", DType::f32, {2});
  const Value total = tape.state("total", std::vector<float>{0, 0});
  const Entry entry{{a}, {a + 1, a + 2}, {{total, total + a}}};
  const Network counting = std::move(tape).finish();
  const Plan plan = compile(counting, entry, shared());
  const State state = plan.load(counting.parameters());
  const View all = shared().upload(std::vector<float>{1, 0, 0, 2, 0, 0});
  const auto column = [&](int first) { return all.slice(0, first, first + 4, 3); };

  shared().submit(plan.record(state, {column(0)}, {column(1), column(2)}));
  EXPECT_THAT(shared().download<float>(all).get(), testing::ElementsAre(1, 2, 3, 2, 3, 4));
  EXPECT_REFUSED(plan.record(state, {column(0)}, {column(1), all.slice(0, 4, 6)}), "an output");
  EXPECT_REFUSED(plan.record(state, {all.slice(0, 2, 4)}, {column(1), column(2)}), "an output");
  EXPECT_REFUSED(plan.record(state, {state.view("total")}, {column(1), column(2)}), "an input");
}

OUTLIVE_ON_EACH_BACKEND(PlanMemory);

}  // namespace
}  // namespace outlive::test
