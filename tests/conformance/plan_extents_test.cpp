// Plans with dynamic extents, stores, loops and users' kernels.

#include <gmock/gmock.h>

#include "autodiff/cases/extent_checks.hpp"
#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class PlanExtents : public OnEachBackend {
 protected:
  static Compile in(Numerics numerics) {
    return [numerics](const Network& network, const Entry& entry) {
      return compile(network, entry, shared(), {.numerics = numerics});
    };
  }
};

TEST_P(PlanExtents, OnePlanHasTheBitsOfAFixedOneAtEverySize) {
  expect_a_model_at_every_size(in(Numerics::exact), 0);
  expect_long_sums_at_every_size(in(Numerics::exact), 0);
}

TEST_P(PlanExtents, OnePlanIsWithinRoundoffInRepeatable) {
  if (on_gpu()) expect_a_model_at_every_size(in(Numerics::repeatable), 1e-5);
  expect_long_sums_at_every_size(in(Numerics::repeatable), 1e-5);
}

TEST_P(PlanExtents, OperationsTakeADynamicBatch) {
  expect_exact_dynamic_batches(in(Numerics::exact), 0, on_gpu() ? 1 : 4);
}

TEST_P(PlanExtents, DecodingReadsACacheUpToItsLength) {
  for (const std::int64_t capacity : {256, 32'768}) {
    expect_decoding_through_a_cache(in(Numerics::exact), capacity, 0);
    expect_decoding_through_a_cache(in(Numerics::repeatable), capacity, 1e-4);
  }
}

TEST_P(PlanExtents, StoresNeverOverwriteWhatIsStillRead) {
  expect_stores_like_the_interpreters(in(Numerics::exact), 60);
}

TEST_P(PlanExtents, SizesOutOfTheirBoundsAreRefused) {
  Tape tape;
  const Extent n = Extent::dynamic("n", 4, 2);
  const Value a = tape.input("a", DType::f32, {n});
  const Value b = tape.input("b", DType::f32, {n});
  const Value length = tape.input("length", DType::i32, {});
  const Value first = slice(cast(arange(tape, 5), DType::f32), 0, 0, extent_from(length, 5));
  const Value total = sum(a * b) + sum(first);
  const Network network = std::move(tape).finish();
  const Plan plan = compile(network, {total}, shared());
  const State state = plan.load({});
  const auto run = [&](std::size_t of_a, std::size_t of_b, std::int32_t given) {
    return plan
        .run(state,
             {{a, std::vector<float>(of_a, 2)}, {b, std::vector<float>(of_b, 3)}, {length, given}})
        .get()[0]
        .item<float>();
  };
  EXPECT_EQ(run(3, 3, 4), 24);
  EXPECT_TRUE(throws([&] { run(5, 5, 1); }, ErrorKind::invalid_argument, {"n is 5"}));
  EXPECT_TRUE(throws([&] { run(1, 1, 1); }, ErrorKind::invalid_argument, {"from 2 to 4"}));
  EXPECT_TRUE(throws([&] { run(2, 3, 1); }, ErrorKind::invalid_argument, {"both 2 and 3"}));
  for (const std::int32_t wrong : {0, -3, 6})
    EXPECT_TRUE(throws([&] { run(2, 2, wrong); }, ErrorKind::invalid_data, {"not from 1 to 5"}));
  EXPECT_EQ(run(4, 4, 5), 34);
  EXPECT_TRUE(throws([&] { compile(network, {first}, shared()); }, ErrorKind::invalid_argument,
                     {"only the device knows"}));
}

TEST_P(PlanExtents, AnUpdatedInputIsOverwrittenInPlace) {
  Tape tape;
  const Value x = tape.input("x", DType::f32, {4});
  const Value y = dynamic_update(x, 0, value_of(tape, 1), slice(x, 0, 3, 4) * 10);
  const Plan plan = compile(std::move(tape).finish(), {{x}, {}, {{x, y}}}, shared());
  const View memory = shared().upload(std::vector<float>{1, 2, 3, 4, 5, 6, 7, 8});
  shared().submit(plan.record(plan.load({}), {memory.view({4}, {1}, 4)}, {}));
  shared().submit(plan.record(plan.load({}), {memory.view({4}, {2})}, {}));
  EXPECT_THAT(shared().download<float>(memory).get(), ElementsAre(1, 2, 70, 4, 5, 80, 7, 8));
}

TEST_P(PlanExtents, ALoopRunsOnTheDeviceUntilItsConditionFailsOrItsLimit) {
  Tape tape;
  const Value start = tape.input("start", DType::i64, {});
  const auto collatz = [](const Values& state) {
    const Values next = cond(
        equal(state[0] % 2, 0), [&] { return Values{floor_divide(state[0], 2)}; },
        [&] { return Values{3 * state[0] + 1}; });
    return Values{next[0], state[1] + 1};
  };
  const Value turns = while_loop([](const Values& state) { return not_equal(state[0], 1); },
                                 collatz, {start, value_of(tape, 0)}, 200)[1];
  const Network network = std::move(tape).finish();
  const Plan plan = compile(network, {turns}, shared());
  EXPECT_THAT(plan.describe(), HasSubstr("the device tests the condition"));
  const auto run = [&](std::int64_t from) {
    return plan.run(plan.load({}), {{start, from}}).get()[0].item<std::int64_t>();
  };
  EXPECT_EQ(run(1), 0);
  EXPECT_EQ(run(27), 111);
  EXPECT_TRUE(throws([&] { run(0); }, ErrorKind::numerical, {"after 200 turns"}));
  EXPECT_TRUE(throws([&] { network.interpret({turns}, {}, {{start, std::int64_t{0}}}); },
                     ErrorKind::numerical, {"after 200 turns"}));
  EXPECT_EQ(run(6), 8);
}

TEST_P(PlanExtents, ABranchThatIsNotTakenCannotFail) {
  Tape tape;
  const Value index = tape.input("index", DType::i64, {});
  const Value table = constant(tape, std::vector<float>{5, 6});
  const Value found = cond(
      index < 2, [&] { return Values{gather(table, index)}; },
      [&] { return Values{filled(tape, DType::f32, {}, -1)}; })[0];
  const Plan plan = compile(std::move(tape).finish(), {found}, shared());
  const auto run = [&](std::int64_t at) {
    return plan.run(plan.load({}), {{index, at}}).get()[0].item<float>();
  };
  EXPECT_EQ(run(1), 6);
  EXPECT_EQ(run(9), -1);
  EXPECT_TRUE(throws([&] { run(-4); }, ErrorKind::invalid_data, {"the index -4"}));
}

TEST_P(PlanExtents, AUsersKernelIsAnOperation) {
  const jit::Source source{.code = R"(
    __global__ void scale(const float* x, float* y, float factor, int count) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < count) y[i] += factor * x[i];
    })",
                           .name = "scale"};
  Tape tape;
  const Extent n = Extent::dynamic("n", 100);
  const Value x = tape.input("x", DType::f32, {n});
  const auto triple = [&](const Values& in) {
    return call(tape, {.source = source,
                       .grid = {(n + 31) / 32},
                       .block = {32},
                       .arguments = {in[0], KernelCall::Output{DType::f32, {n}}, Scalar(3.0F), n}});
  };
  EXPECT_TRUE(
      throws([&] { grad(sum(triple({x})[0]), x); }, ErrorKind::unsupported, {"custom_vjp"}));
  const Value y = custom_vjp(triple, [](const Values&) { return Values{}; }, triple, {x + 1})[0];
  const Values outputs{y, grad(sum(y * y), x)};
  const Network network = std::move(tape).finish();
  const Plan plan = compile(network, outputs, shared());
  for (const std::size_t count : {2, 70}) {
    const std::vector got = plan.run(plan.load({}), {{x, std::vector<float>(count, 1)}}).get();
    EXPECT_EQ(got[0].to<float>(), std::vector<float>(count, 6));
    EXPECT_EQ(got[1].to<float>(), std::vector<float>(count, 36));
  }
  EXPECT_TRUE(throws([&] { network.interpret(outputs, {}, {{x, std::vector<float>{1}}}); },
                     ErrorKind::unsupported, {"only on a device"}));
}

TEST_P(PlanExtents, RematKeepsLessMemory) {
  const auto memory_of = [](bool again) {
    Tape tape;
    const Value weight = tape.input("weight", DType::f32, {32, 32});
    Value x = tape.input("x", DType::f32, {1 << 16, 32});
    for (int block = 0; block < 4; ++block) {
      const auto layers = [&] {
        Value y = x;
        for (int layer = 0; layer < 4; ++layer) y = tanh(matmul(y, weight));
        return Values{y};
      };
      x = (again ? remat(tape, layers) : layers())[0];
    }
    const Value gradient = grad(sum(x * x), weight);
    return compile(std::move(tape).finish(), {gradient}, shared()).peak_memory();
  };
  EXPECT_LT(memory_of(true), memory_of(false) * 3 / 4);
}

OUTLIVE_ON_EACH_BACKEND(PlanExtents);

}  // namespace
}  // namespace outlive::test
