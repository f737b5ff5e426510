#include <gmock/gmock.h>

#include <latch>
#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

class Pipelines : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Pipelines);

TEST_P(Pipelines, ResultsKeepTheirOrderAndAFaultCostsOneItem) {
  const Device device = open();
  const View weights = sealed_weights(device);
  const jit::Launch crash = null_store(device);
  std::vector<float> seen;
  auto pipeline = make_pipeline<int>(
      5,
      [](int item) {
        if (item == 3) throw std::domain_error("three");
        return std::make_unique<int>(item);
      },
      [&](std::unique_ptr<int> item) {
        Request request(device, weights, static_cast<float>(*item));
        if (*item == 7) request.job.add(crash);
        device.submit(std::move(request.job));
        return request.answer;
      },
      [&](const std::vector<float>& answer) { return seen.emplace_back(answer[0]); });
  const std::jthread source([&] {
    for (int item = 0; item < 40; ++item) pipeline.push(item);
    pipeline.close();
  });
  std::vector<float> expected;
  for (int item = 0; item < 40; ++item) {
    const Result<float> result = pipeline.pop().value();
    if (item == 3) {
      EXPECT_THROW(result.value(), std::domain_error);
    } else if (item == 7) {
      EXPECT_TRUE(is(result.error(), ErrorKind::fault));
    } else {
      EXPECT_EQ(
          result.value(),
          expected.emplace_back(Request(device, weights, static_cast<float>(item)).expected[0]));
    }
  }
  EXPECT_FALSE(pipeline.pop());
  EXPECT_EQ(seen, expected);
}

TEST(Pipeline, StagesOfDifferentItemsOverlap) {
  std::atomic<int> inside = 0;
  const auto meets_at = [&](int own) {
    return [&inside, own](int item) {
      if (item == own) ++inside;
      if (item == own && !eventually([&] { return inside == 3; })) return -1;
      return item;
    };
  };
  Pipeline<int, int> pipeline(3, meets_at(2), meets_at(1), meets_at(0));
  for (int item = 0; item < 3; ++item) pipeline.push(item);
  for (int item = 0; item < 3; ++item) EXPECT_EQ(pipeline.pop()->value(), item);
}

TEST(Pipeline, AStageSeesItemsInOrderHoweverTheyFinish) {
  std::array<detail::Promise<int>, 2> promises{detail::Promise<int>(), detail::Promise<int>()};
  std::vector<int> seen;
  std::latch asked(2);
  auto pipeline = make_pipeline<int>(
      2,
      [&](int item) {
        asked.count_down();
        return promises.at(item).future();
      },
      [&](int value) { seen.push_back(value); });
  pipeline.push(0);
  pipeline.push(1);
  asked.wait();
  promises[1].succeed(11);
  promises[0].succeed(10);
  EXPECT_TRUE(*pipeline.pop() && *pipeline.pop());
  EXPECT_THAT(seen, testing::ElementsAre(10, 11));
}

TEST(Pipeline, AFullOneHoldsItsSourceBack) {
  auto pipeline =
      make_pipeline<std::string>(2, [](const std::string& word) { return word.size(); });
  EXPECT_TRUE(pipeline.push("a") && pipeline.try_push("bb"));
  std::string third = "ccc";
  EXPECT_FALSE(pipeline.try_push(std::move(third)));
  // NOLINTNEXTLINE(bugprone-use-after-move): an item that is refused is not moved from.
  std::jthread source([&] { EXPECT_TRUE(pipeline.push(third)); });
  EXPECT_EQ(pipeline.pop()->value(), 1);
  source.join();
  const std::jthread refused([&] { EXPECT_FALSE(pipeline.push("dddd")); });
  pipeline.close();
  EXPECT_EQ(pipeline.pop()->value(), 2);
  EXPECT_EQ(pipeline.pop()->value(), 3);
  EXPECT_FALSE(pipeline.pop());
  EXPECT_REFUSED(make_pipeline<int>(0), "capacity");
}

TEST(Pipeline, AStageThatTakesAResultCanMendAFailure) {
  auto pipeline = make_pipeline<std::string>(
      2, [](const std::string& word) { return std::stoi(word); },
      [](const Result<int>& number) { return number ? number.value() : -1; });
  pipeline.push("none");
  pipeline.push("12");
  EXPECT_EQ(pipeline.pop()->value(), -1);
  EXPECT_EQ(pipeline.pop()->value(), 12);
}

TEST(Pipeline, ItsEndDropsTheWorkThatHasNotBegun) {
  std::atomic<int> begun = 0;
  {
    auto pipeline = make_pipeline<int>(
        10'000,
        [&](int item) {
          ++begun;
          std::this_thread::sleep_for(10ms);
          return item;
        },
        [](int item) { return item; });
    for (int item = 0; item < 10'000; ++item) pipeline.push(item);
  }
  EXPECT_LT(begun, 10'000);
}

}  // namespace
}  // namespace outlive::test
