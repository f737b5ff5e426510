#include <gmock/gmock.h>

#include <numeric>
#include <set>
#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using Answer = Future<std::vector<Tensor>>;

// It faults on a 0, so zeros would not do as padding.
constexpr const char* scaling = R"(
__global__ void scale(const int* x, const int* weight, int size, int* y, int* sizes, int* null) {
  const int row = blockIdx.x;
  if (x[row] == 0) *null = 1;
  y[2 * row] = x[row] * *weight;
  y[2 * row + 1] = *weight;
  sizes[row] = size;
})";

class Batching : public OnEachBackend {
 protected:
  static Batcher::Model model(const Device& device, int weight) {
    return [=, kernel = device.compile({.code = scaling, .name = "scale"}).get(),
            weights = device.upload(std::vector{weight}, sealed)](
               std::int64_t size, const std::vector<View>& in, const std::vector<View>& out) {
      return device.record(job_of(jit::Launch{
          .kernel = kernel,
          .grid = size,
          .arguments = {in[0], weights, size, jit::out(out[0]), jit::out(out[1]), nullptr}}));
    };
  }

  static Batcher batcher(const Device& device, std::chrono::nanoseconds delay,
                         std::int64_t queue_limit = 1024, const SubmitOptions& submit = {}) {
    return {device,
            model(device, 10),
            {.inputs = {{DType::i32, {}}},
             .outputs = {{DType::i32, {2}}, {DType::i32, {}}},
             .sizes = {8, 1, 4},
             .delay = delay,
             .queue_limit = queue_limit,
             .submit = submit}};
  }

  // It gives each request back, and waits for a batch of 32.
  static Batcher poisonable(const Device& device, const SubmitOptions& submit = {}) {
    const custom::Function function =
        device.function(built("lib/liboutlive-test-functions.so"), "copy_unless_poisoned");
    return {device,
            [&](std::int64_t, const std::vector<View>& in, const std::vector<View>& out) {
              return device.record(job_of(custom::Call{
                  .function = function, .inputs = in, .outputs = out, .uses_host = true}));
            },
            {.inputs = {{DType::i32, {}}},
             .outputs = {{DType::i32, {}}},
             .delay = 24h,
             .submit = submit}};
  }

  static void expect_to_fail_alone(const Batcher& of, int poison, ErrorKind kind) {
    std::vector<int> numbers(32);
    std::iota(numbers.begin(), numbers.end(), 0);
    numbers[13] = poison;
    const std::vector answers = ask(of, numbers);
    EXPECT_TRUE(fails(answers[13], kind));
    for (const int number : numbers) {
      if (number != poison) {
        EXPECT_EQ(answers[number].get()[0].item<int>(), number);
      }
    }
  }

  // Each answer is two draws.
  static Batcher drawing(const Device& device, const View& state) {
    return {device,
            [&](std::int64_t, const std::vector<View>& /*in*/, const std::vector<View>& out) {
              return device.record(job_of(random::Bits{.to = out[0], .state = state},
                                          random::Bits{.to = out[1], .state = state}));
            },
            {.outputs = {{DType::i64, {}}, {DType::i64, {}}}, .sizes = {1, 2}, .delay = 0ms}};
  }

  static std::vector<Answer> ask(const Batcher& of, const std::vector<int>& numbers) {
    std::vector<Answer> answers;
    answers.reserve(numbers.size());
    for (const int number : numbers) answers.push_back(of.submit({number}));
    return answers;
  }

  static int product(const Answer& answer) { return answer.get()[0].to<int>()[0]; }
  static int batch_size(const Answer& answer) { return answer.get()[1].item<int>(); }
};
OUTLIVE_ON_EACH_BACKEND(Batching);

TEST_P(Batching, AFullBatchGoesAtOnceAndTheRestIsPaddedHarmlessly) {
  std::optional<Batcher> all_day = batcher(shared(), 24h);
  const std::vector answers = ask(*all_day, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  EXPECT_EQ(batch_size(answers[7]), 8);
  EXPECT_FALSE(answers[8].ready());
  all_day.reset();
  for (int i = 0; i < 11; ++i) EXPECT_EQ(product(answers[i]), 10 * (i + 1));
  EXPECT_EQ(batch_size(answers[10]), 4);
}

TEST_P(Batching, ALoneRequestGoesAfterTheDelay) {
  const Batcher quick = batcher(shared(), 1ms);
  EXPECT_EQ(batch_size(quick.submit({5})), 1);
  EXPECT_EQ(quick.statistics().batches, 1);
  EXPECT_EQ(quick.statistics().padding, 0);
}

TEST_P(Batching, OverloadIsRefusedAtOnceAndACancelledRequestNeverRuns) {
  std::optional<Batcher> all_day = batcher(shared(), 24h, 3);
  const std::vector answers = ask(*all_day, {0, 2, 0, 4});
  ASSERT_TRUE(answers[3].ready());
  EXPECT_TRUE(fails(answers[3], ErrorKind::overloaded, {"3 requests"}));
  EXPECT_EQ(all_day->statistics().refused, 1);
  EXPECT_TRUE(answers[0].cancel() && answers[2].cancel());
  all_day.reset();
  EXPECT_EQ(batch_size(answers[1]), 1);
  EXPECT_EQ(shared().health().generation, 0);
}

TEST_P(Batching, ARequestThatFaultsFailsAlone) {
  const Device device = open();
  const Batcher all_day = batcher(device, 24h);
  const std::vector answers = ask(all_day, {1, 2, 3, 0, 5, 6, 7, 8});
  EXPECT_TRUE(fails(answers[3], ErrorKind::fault, {"scale"}));
  for (const int i : {0, 1, 2, 4, 5, 6, 7}) EXPECT_EQ(product(answers[i]), 10 * (i + 1));
  EXPECT_EQ(device.health().generation, 2);
}

TEST_P(Batching, ARequestThatKillsItsWorkerFailsAloneEachTime) {
  const Device device = open();
  const Batcher serving = poisonable(device);
  expect_to_fail_alone(serving, -1, ErrorKind::device_lost);
  expect_to_fail_alone(serving, -1, ErrorKind::device_lost);
  EXPECT_EQ(serving.statistics().batches, 2 * (1 + 32));  // No cool-down made it repeat one.
}

TEST_P(Batching, ARequestThatHangsOrIsRefusedByAFunctionFailsAlone) {
  const Device device = open();
  expect_to_fail_alone(poisonable(device), -3, ErrorKind::library_error);
  expect_to_fail_alone(poisonable(device, {.run_limit = 1s}), -2, ErrorKind::timeout);
}

TEST_P(Batching, ThereIsARunLimitUnlessItIsLifted) {
  EXPECT_EQ(batcher(shared(), 0ms).options().submit.run_limit, 30s);
  EXPECT_EQ(batcher(shared(), 0ms, 8, {.priority = Priority::high}).options().submit.run_limit,
            30s);
  const Batcher unlimited =
      batcher(shared(), 0ms, 8, {.run_limit = std::chrono::nanoseconds::max()});
  EXPECT_EQ(product(unlimited.submit({3})), 30);
  EXPECT_REFUSED(batcher(shared(), 0ms, 8, {.run_limit = 0s}), "positive");
}

TEST_P(Batching, ADeadlineCountsFromTheSubmitAndFreesThePlaceInTheQueue) {
  const Batcher all_day = batcher(shared(), 24h, 1, {.deadline = 5ms});
  for (int turn = 0; turn < 3; ++turn) {
    const Answer late = all_day.submit({1});
    ASSERT_TRUE(late.wait_for(60s));
    EXPECT_TRUE(fails(late, ErrorKind::deadline_exceeded, {"5 ms", "queued"}));
    EXPECT_FALSE(late.result().error().may_have_run());
  }
  EXPECT_EQ(product(batcher(shared(), 0ms, 1, {.deadline = 24h}).submit({2})), 20);
}

TEST_P(Batching, BehindABusyDeviceLateRequestsFailOnTimeAndNeverRun) {
  const Device device = open();
  std::optional<Batcher> hasty = batcher(device, 0ms, 1024, {.deadline = 20ms});
  const Future<void> busy = device.submit(stall(device), {.exclusive = true});
  ASSERT_TRUE(eventually([&] { return device.load().in_flight == 1; }));
  for (const Answer& answer : ask(*hasty, std::vector(20, 0)))
    EXPECT_TRUE(fails(answer, ErrorKind::deadline_exceeded));
  EXPECT_TRUE(busy.cancel());  // It had not ended, and is now not run again.
  kill_worker(device);
  hasty.reset();
  device.synchronize().wait();
  EXPECT_EQ(device.health().generation, 1);  // Any of the requests would have faulted.
}

TEST_P(Batching, RandomDrawsGoOnAfterAFaultAndNeverRepeat) {
  const auto draws = [](const Device& device, bool disturbed) {
    const View state = device.upload(std::vector<std::uint64_t>{7, 0});
    const std::array sharing{drawing(device, state), drawing(device, state)};
    std::vector<std::int64_t> all;
    for (int turn = 0; turn < 8; ++turn) {
      if (disturbed && turn == 3) {
        EXPECT_TRUE(fails(device.submit(null_store(device)), ErrorKind::fault));
      }
      for (const Tensor& draw : sharing[turn % 2].submit({}).get())
        all.push_back(draw.item<std::int64_t>());
    }
    return all;
  };
  const std::vector disturbed = draws(open(), true);
  EXPECT_EQ(disturbed, draws(shared(), false));
  EXPECT_EQ(std::set(disturbed.begin(), disturbed.end()).size(), 16);
}

TEST_P(Batching, AModelThatCouldNotOutliveAFaultIsRefused) {
  const Device& device = shared();
  const auto copying = [&](const View& from) -> Batcher::Model {
    return [=](std::int64_t size, const std::vector<View>& /*in*/, const std::vector<View>& out) {
      return device.record(job_of(Copy{from.broadcast({size}), out[0]}));
    };
  };
  const BatcherOptions options{.outputs = {{DType::i32, {}}}};
  const View ordinary = device.upload(std::vector{1});
  EXPECT_REFUSED(Batcher(device, copying(ordinary), options), "copy's from", "sealed");
  const Batcher serving(device, copying(device.upload(std::vector{2}, sealed)), options);
  EXPECT_REFUSED(serving.replace(copying(ordinary)), "sealed");
  EXPECT_EQ(serving.submit({}).get()[0].item<int>(), 2);
}

TEST_P(Batching, OutputsThatAKernelMayAlsoReadOutliveAFault) {
  const Device device = open();
  const jit::Kernel scale = device.compile({.code = scaling, .name = "scale"}).get();
  const Batcher undeclared(
      device,
      [&](std::int64_t size, const std::vector<View>& in, const std::vector<View>& out) {
        return device.record(
            job_of(jit::Launch{.kernel = scale,
                               .grid = size,
                               .arguments = {in[0], in[0], size, out[0], out[1], nullptr}}));
      },
      {.inputs = {{DType::i32, {}}}, .outputs = {{DType::i32, {2}}, {DType::i32, {}}}});
  EXPECT_TRUE(fails(undeclared.submit({0}), ErrorKind::fault));
  EXPECT_EQ(product(undeclared.submit({3})), 9);
}

TEST_P(Batching, RequestsWaitOutACoolDown) {
  const Device device = open({.supervision = {.max_restarts = 0, .cool_down = 300ms}});
  const Batcher quick = batcher(device, 0ms);
  kill_worker(device);
  const std::vector answers = ask(quick, std::vector(40, 2));
  for (const Answer& answer : answers) EXPECT_EQ(product(answer), 20);
}

TEST_P(Batching, ACoolDownThatIsTooLongIsReportedAndItServesAfterwards) {
  const Device device =
      open({.supervision = {.max_restarts = 0, .restart_window = 1h, .cool_down = 1h}});
  const Batcher quick = batcher(device, 0ms);
  kill_worker(device);
  ASSERT_TRUE(eventually([&] { return device.health().retry_time.has_value(); }));
  for (const Answer& answer : ask(quick, std::vector(40, 2)))
    EXPECT_TRUE(fails(answer, ErrorKind::device_failed));
  device.restart();
  ASSERT_TRUE(eventually([&] { return device.health().state == DeviceState::ready; }));
  EXPECT_EQ(product(quick.submit({3})), 30);
}

TEST_P(Batching, WeightsAreSwappedBetweenBatchesWhileWorkersAreKilled) {
  const Device device = open();
  const Batcher quick = batcher(device, 100us);
  std::atomic<int> least_weight = 10;
  std::atomic<int> answered = 0;
  std::vector<std::jthread> clients;
  while (clients.size() < 6) {
    clients.emplace_back([&](const std::stop_token& stop) {
      for (int number = 1; !stop.stop_requested(); ++number, ++answered) {
        const int least = least_weight;
        const std::vector pair = quick.submit({number}).get()[0].to<int>();
        ASSERT_EQ(pair[0], number * pair[1]);
        ASSERT_GE(pair[1], least);
      }
    });
  }
  for (int weight = 11; weight < 15; ++weight) {
    quick.replace(model(device, weight));
    least_weight = weight;
    if (weight % 2 == 0) kill_worker(device);
    ASSERT_TRUE(eventually([&, goal = answered + 50] { return answered > goal; }));
  }
  clients.clear();
  EXPECT_EQ(quick.statistics().accepted, answered);
}

TEST_P(Batching, ARequestIsPaddedToItsOwnBucketAndItsAnswerIsCutBack) {
  const Extent length = Extent::dynamic("length", 6);
  const auto shifting = [&](std::int64_t, const std::vector<View>& in,
                            const std::vector<View>& out) {
    const std::int64_t padded = in[0].shape()[1];
    return shared().record(job_of(Copy{in[0].slice(1, 1, padded), out[0]},
                                  Copy{in[0].slice(1, padded - 1, padded), out[1]},
                                  Fill{out[2], padded}));
  };
  BatcherOptions options{
      .inputs = {{DType::i32, {length}, -1}},
      .outputs = {{DType::i32, {length - 1}}, {DType::i32, {1}}, {DType::i32, {}}},
      .delay = 24h,
      .buckets = {{"length", {3}}}};
  std::optional<Batcher> all_day(std::in_place, shared(), shifting, options);
  EXPECT_THAT(all_day->options().buckets.at("length"), testing::ElementsAre(3, 6));
  EXPECT_REFUSED(all_day->submit({std::vector(7, 0)}), "too long");
  std::vector<Answer> answers;
  for (const auto& request : {std::vector{1, 2}, {3, 4, 5, 6}, {7, 8, 9}, {10}})
    answers.push_back(all_day->submit({request}));
  all_day.reset();
  EXPECT_EQ(answers[0].get(), (std::vector<Tensor>{std::vector{2}, std::vector{-1}, 3}));
  EXPECT_EQ(answers[1].get(), (std::vector<Tensor>{std::vector{4, 5, 6}, std::vector{-1}, 6}));
  EXPECT_EQ(answers[2].get(), (std::vector<Tensor>{std::vector{8, 9}, std::vector{9}, 3}));
  EXPECT_EQ(answers[3].get()[0].shape(), Shape{0});

  options.outputs[0].shape = {length - 2};
  EXPECT_REFUSED(Batcher(shared(), shifting, options), "can be negative");
  options.outputs[0] = options.inputs[0];
  EXPECT_REFUSED(Batcher(shared(), shifting, options), "only an input has padding");
}

TEST_P(Batching, MistakesAreRefusedAndLeaveItServing) {
  const Batcher quick = batcher(shared(), 0ms);
  EXPECT_REFUSED(quick.submit({}), "has 1 inputs");
  EXPECT_REFUSED(quick.submit({1.5F}), "must be i32");
  EXPECT_REFUSED(quick.replace({}), "empty");
  EXPECT_REFUSED(quick.replace([](auto, const auto&, const auto&) { return Graph(); }));
  EXPECT_REFUSED(Batcher(shared(), model(shared(), 1), {.outputs = {{}}, .sizes = {0}}),
                 "positive");
  EXPECT_EQ(product(quick.submit({3})), 30);

  const Device brief = open({.spares = 0});
  const Batcher orphan = batcher(brief, 0ms);
  brief.close();
  EXPECT_TRUE(fails(orphan.submit({1}), ErrorKind::closed));
}

}  // namespace
}  // namespace outlive::test
