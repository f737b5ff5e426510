#include <gmock/gmock.h>

#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"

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
                         std::int64_t queue_limit = 1024) {
    return {device,
            model(device, 10),
            {.inputs = {{DType::i32, {}}},
             .outputs = {{DType::i32, {2}}, {DType::i32, {}}},
             .sizes = {8, 1, 4},
             .delay = delay,
             .queue_limit = queue_limit}};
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
