// Using Plans and States.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Looks rows up in a table, and adds them to a total.
struct Lookup {
  Lookup() {
    Tape tape;
    const Value table =
        tape.parameter("table", Tensor(std::vector<float>{1, 2, 3, 4, 5, 6}, {3, 2}));
    const Value total = tape.state("total", std::vector<float>{0, 0});
    row = tape.input("row", DType::i32, {});
    found = gather(table, row);
    add = {{row}, {total}, {{total, total + found}}};
    network = std::move(tape).finish();
  }

  std::optional<Network> network;
  Value row;
  Value found;
  Entry add;
};

class Plans : public OnEachBackend {
 protected:
  Plan adding(const Device& device) const { return compile(*model.network, model.add, device); }
  Plan finding(const Device& device) const {
    return compile(*model.network, {model.found}, device);
  }

  Future<std::vector<Tensor>> start(const Plan& plan, const State& state, std::int32_t row) const {
    return plan.run(state, {{model.row, row}});
  }
  std::vector<float> run(const Plan& plan, const State& state, std::int32_t row) const {
    return start(plan, state, row).get().at(0).to<float>();
  }
  static std::vector<float> total(const State& state) {
    return state.download().get().at("total").to<float>();
  }

  Lookup model;
  Parameters initial = model.network->parameters();
};

TEST_P(Plans, RunsUpdateTheirStateInOrderAndAClonedOneStays) {
  const Plan plan = adding(shared());
  const State state = plan.load(initial);
  start(plan, state, 0);
  const State kept = state.clone();
  start(plan, state, 2);
  EXPECT_THAT(run(plan, state, 1), ElementsAre(6, 8));
  EXPECT_THAT(total(state), ElementsAre(9, 12));
  EXPECT_THAT(run(plan, kept, 1), ElementsAre(1, 2));

  state.upload({{"table", Tensor::filled(DType::f32, {3, 2}, 7)}});
  EXPECT_THAT(run(finding(shared()), state, 1), ElementsAre(7, 7));
  EXPECT_THAT(shared().download<float>(state.view("total")).get(), ElementsAre(9, 12));
}

TEST_P(Plans, AnInputMayBeNamedLikeAnOperation) {
  Tape tape;
  const Value x = tape.input("convert", DType::f32, {2, 2});
  const Entry entry{{x}, {matmul(x, x)}};
  const Plan plan = compile(std::move(tape).finish(), entry, shared());
  const Tensor given(std::vector<float>{1, 2, 3, 4}, {2, 2});
  EXPECT_THAT(plan.run(plan.load({}), {{x, given}}).get().at(0).to<float>(),
              ElementsAre(7, 10, 15, 22));
}

TEST_P(Plans, ThreadsShareOne) {
  const Plan plan = finding(shared());
  const State state = plan.load(initial);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int row = 0; row < 3; ++row) {
    threads.emplace_back([&, row] {
      for (int i = 0; i < 50; ++i)
        EXPECT_THAT(run(plan, state, row), ElementsAre(2 * row + 1, 2 * row + 2));
    });
  }
}

TEST_P(Plans, ARunAllocatesNothingAndAStateThatEndsIsFreed) {
  const Device device = open();
  const Plan plan = adding(device);
  run(plan, plan.load(initial), 0);
  const auto in_use = [&] {
    device.synchronize().get();
    return device.load().memory.in_use;
  };
  const auto without_state = in_use();
  {
    const State state = plan.load(initial);
    EXPECT_GT(in_use(), without_state);
    const std::uint64_t allocations = device.load().memory.allocations;
    for (int i = 0; i < 20; ++i) start(plan, state, 0);
    EXPECT_EQ(device.load().memory.allocations, allocations);
  }
  EXPECT_TRUE(eventually([&] { return in_use() == without_state; }));
}

TEST_P(Plans, ARecordedRunTakesAnyLayout) {
  const Device& device = shared();
  const Plan plan = finding(device);
  const View rows = device.upload(std::vector<std::int32_t>{0, 2});
  const View pairs = device.upload(std::vector<float>(4));
  device.submit(plan.record(plan.load(initial), {rows.slice(0, 1, 2)}, {pairs.slice(0, 1, 4, 2)}));
  EXPECT_THAT(device.download<float>(pairs).get(), ElementsAre(0, 5, 0, 6));
}

TEST_P(Plans, AnIndexOutOfRangeFailsThatRun) {
  const Plan plan = finding(shared());
  const State state = plan.load(initial);
  EXPECT_TRUE(
      fails(start(plan, state, 3), ErrorKind::invalid_data, {"gather", "index 3", "3 elements"}));
  EXPECT_TRUE(fails(start(plan, state, -7), ErrorKind::invalid_data, {"index -7"}));
  EXPECT_THAT(run(plan, state, 2), ElementsAre(5, 6));
}

TEST_P(Plans, AFailedRunLeavesWhatItUpdatesInvalidUntilItIsWritten) {
  const Plan plan = adding(shared());
  const State state = plan.load(initial);
  EXPECT_FALSE(start(plan, state, 3).result());
  EXPECT_FALSE(state.download().result());
  state.upload({{"total", std::vector<float>{10, 20}}});
  EXPECT_THAT(run(plan, state, 0), ElementsAre(10, 20));
}

TEST_P(Plans, SealedWeightsOutliveAFault) {
  const Device device = open();
  const Plan plan = finding(device);
  const State state = plan.load(initial, sealed);
  const State ordinary = plan.load(initial);
  EXPECT_THAT(run(plan, state, 0), ElementsAre(1, 2));
  const auto crash = device.submit(null_store(device));
  EXPECT_THAT(run(plan, state, 1), ElementsAre(3, 4));
  EXPECT_FALSE(crash.result());
  EXPECT_TRUE(fails(start(plan, ordinary, 1), ErrorKind::stale_buffer));
  EXPECT_THAT(run(plan, state, 2), ElementsAre(5, 6));
  EXPECT_REFUSED(start(adding(device), state, 0), "\"total\"", "sealed");
  EXPECT_REFUSED(state.upload(initial), "sealed");
}

TEST_P(Plans, UpdatesSeeEachOthersOldContents) {
  Tape tape;
  const Value a = tape.state("a", Tensor(std::vector<float>{1, 2, 3, 4}, {2, 2}));
  const Value b = tape.state("b", Tensor(std::vector<float>{5, 6, 7, 8}, {2, 2}));
  const Entry swap{.updates = {{a, transpose(b)}, {b, transpose(a)}}};
  const Network network = std::move(tape).finish();
  const Plan plan = compile(network, swap, shared());
  const State state = plan.load(network.parameters());
  EXPECT_TRUE(plan.run(state).get().empty());
  const Parameters after = state.download().get();
  EXPECT_THAT(after.at("a").to<float>(), ElementsAre(5, 7, 6, 8));
  EXPECT_THAT(after.at("b").to<float>(), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(plan.describe(), HasSubstr("read too late"));
}

TEST_P(Plans, DescribeThemselvesAndKeepNamesOutOfTheirSource) {
  Tape tape;
  const Value x = tape.input("*/ #error\n", DType::f32, {8, 8});
  const Value y = softmax(matmul(x, x));
  const Network network = std::move(tape).finish();
  const Plan plan = compile(network, {y}, shared(), {.numerics = Numerics::exact});
  EXPECT_THAT(
      plan.describe(),
      testing::AllOf(HasSubstr("2 steps"), HasSubstr("no library has the order of `exact`"),
                     HasSubstr("8 rows of 8: maximum of rows"), HasSubstr("working memory")));
  EXPECT_THAT(plan.source(),
              testing::AllOf(HasSubstr("op::exp("), testing::Not(HasSubstr("#error"))));
  EXPECT_EQ(plan.peak_memory(), sizeof(float) * 8 * 8);
}

TEST_P(Plans, FindTheirKernelsOnDisk) {
  const TemporaryDirectory folder;
  const auto files = [&] {
    std::map<std::filesystem::path, ino_t> found;
    for (const auto& each : std::filesystem::recursive_directory_iterator(folder.path())) {
      struct stat status{};
      if (::stat(each.path().c_str(), &status) == 0) found[each.path()] = status.st_ino;
    }
    return found;
  };
  const auto use = [&] {
    const Plan plan = finding(open({.spares = 0, .cache_directory = folder.path()}));
    EXPECT_THAT(run(plan, plan.load(initial), 1), ElementsAre(3, 4));
  };
  use();
  const auto first = files();
  EXPECT_FALSE(first.empty());
  use();
  EXPECT_EQ(files(), first);  // One that is written again is renamed into place.
}

TEST_P(Plans, RefuseMistakes) {
  const Device& device = shared();
  const Plan plan = adding(device);
  const State state = plan.load(initial);
  EXPECT_REFUSED(Plan().describe(), "empty");
  EXPECT_REFUSED(plan.run(State(), {{model.row, 0}}), "empty");
  EXPECT_REFUSED(plan.run(state), "row");
  EXPECT_REFUSED(plan.run(state, {{model.row, 0.5F}}), "row", "i32");
  EXPECT_REFUSED(plan.load({}), "table");
  EXPECT_REFUSED(state.view("totals"), "totals");
  EXPECT_REFUSED(state.upload({{"total", 1.0F}}), "total", "f32[2]");
  EXPECT_REFUSED(start(plan, adding(open({.spares = 0})).load(initial), 0), "another Device");
  EXPECT_REFUSED(
      compile(*model.network, model.add, device, {.numerics = Numerics::exact, .allow_tf32 = true}),
      "TF32");

  const View row = device.alloc(DType::i32, {});
  EXPECT_REFUSED(plan.record(state, {row}, {}), "1 output");
  EXPECT_REFUSED(plan.record(state, {row}, {row}), "must be f32[2]");
  EXPECT_REFUSED(plan.record(state, {row}, {state.view("total")}), "overlaps");
  EXPECT_THAT(total(state), ElementsAre(0, 0));
}

OUTLIVE_ON_EACH_BACKEND(Plans);

}  // namespace
}  // namespace outlive::test
