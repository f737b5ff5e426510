#include <gmock/gmock.h>

#include <string>
#include <thread>

#include <outlive/task.hpp>
#include <outlive/when_all.hpp>

#include "support/errors.hpp"

namespace outlive::test {
namespace {

using detail::Promise;
using testing::ElementsAre;
using namespace std::chrono_literals;

Error problem(const char* message = "problem") { return {ErrorKind::fault, message}; }

TEST(Futures, TheFirstResolutionStands) {
  const Promise<int> promise;
  const Future<int> future = promise.future();
  EXPECT_FALSE(future.wait_for(1ms));
  EXPECT_TRUE(promise.succeed(1));
  EXPECT_FALSE(promise.succeed(2));
  EXPECT_FALSE(promise.fail(problem()));
  EXPECT_FALSE(future.cancel());
  EXPECT_EQ(future.get(), 1);
  EXPECT_EQ(future.result().value(), 1);
  EXPECT_REFUSED(future.result().error(), "holds a value");
}

TEST(Futures, RacingResolversRunEachContinuationOnce) {
  for (int round = 0; round < 300; ++round) {
    const Promise<int> promise;
    std::atomic<int> wins = 0;
    std::atomic<int> calls = 0;
    {
      const std::jthread one([&] { wins += promise.succeed(1) ? 1 : 0; });
      const std::jthread other([&] { wins += promise.future().cancel() ? 1 : 0; });
      promise.future().then([&](const Result<int>&) { ++calls; });
    }
    ASSERT_EQ(wins, 1);
    ASSERT_EQ(calls, 1);
  }
}

TEST(Futures, AWaitWithNoRealLimitDoesNotOverflow) {
  const Promise<void> promise;
  const std::jthread later([&] {
    std::this_thread::sleep_for(5ms);
    promise.succeed();
  });
  EXPECT_TRUE(promise.future().wait_for(std::chrono::hours::max()));
}

TEST(Futures, GetThrowsWhatResultReturns) {
  const Promise<void> promise;
  promise.fail(problem());
  EXPECT_TRUE(throws([&] { promise.future().get(); }, ErrorKind::fault, {"problem"}));
  EXPECT_TRUE(fails(promise.future(), ErrorKind::fault, {"problem"}));
  EXPECT_REFUSED(Future<int>().get(), "empty");
}

TEST(Futures, ADroppedPromiseResolvesItsFuture) {
  const Future<int> future = Promise<int>().future();
  EXPECT_TRUE(fails(future, ErrorKind::cancelled));
}

TEST(Futures, OnlyTheLastHandleMovesTheValueOut) {
  const Promise<std::vector<int>> promise;
  Future<std::vector<int>> kept = promise.future();
  promise.succeed({1, 2});
  const int* storage = kept.get().data();
  EXPECT_NE(promise.future().get().data(), storage);
  const std::vector<int> taken = std::move(kept).get();
  EXPECT_EQ(taken.data(), storage);
}

TEST(Futures, ThenPassesErrorsByUntilOneTakesAResult) {
  const Promise<int> promise;
  bool ran = false;
  const Future<std::string> last =
      promise.future().then([&](int) { ran = true; }).then([](const Result<void>& result) {
        return std::string(result.error().what());
      });
  promise.fail(problem());
  EXPECT_EQ(last.get(), "problem");
  EXPECT_FALSE(ran);
}

TEST(Futures, ThenUnwrapsFuturesAndTakesMoveOnlyFunctions) {
  const Promise<int> outer;
  const Promise<int> inner;
  const Future<int> sum = outer.future().then([&, more = std::make_unique<int>(100)](auto a) {
    return inner.future().then([base = a + *more](int b) { return base + b; });
  });
  outer.succeed(1);
  EXPECT_FALSE(sum.ready());
  inner.succeed(10);
  EXPECT_EQ(sum.get(), 111);
}

TEST(Futures, WhatAContinuationThrowsKeepsItsType) {
  const Promise<void> promise;
  const Future<void> next = promise.future().then([] { throw std::out_of_range("mine"); });
  promise.succeed();
  EXPECT_THROW(next.get(), std::out_of_range);
  EXPECT_TRUE(fails(next, ErrorKind::exception, {"mine"}));
}

TEST(Futures, AnExecutorDecidesWhereAndWhetherAContinuationRuns) {
  const Promise<int> promise;
  std::function<void()> held;
  const auto twice = [](int value) { return 2 * value; };
  const Future<int> run =
      promise.future().then(twice, [&](std::function<void()> task) { held = std::move(task); });
  const Future<int> dropped = promise.future().then(twice, [](const std::function<void()>&) {});
  const Future<int> refused =
      promise.future().then(twice, [](const std::function<void()>&) { throw problem("full"); });
  promise.succeed(4);
  EXPECT_FALSE(run.ready());
  held();
  EXPECT_EQ(run.get(), 8);
  EXPECT_TRUE(fails(dropped, ErrorKind::cancelled));
  EXPECT_TRUE(fails(refused, ErrorKind::fault, {"full"}));
}

TEST(Futures, WhenAllWaitsForAllAndKeepsTheirOrder) {
  const std::array<Promise<int>, 2> promises{Promise<int>(), Promise<int>()};
  const auto all = when_all(std::vector{promises[0].future(), promises[1].future()});
  promises[1].succeed(2);
  EXPECT_FALSE(all.ready());
  promises[0].succeed(1);
  EXPECT_THAT(all.get(), ElementsAre(1, 2));
  EXPECT_TRUE(when_all(std::vector<Future<void>>()).ready());
}

TEST(Futures, WhenAllGivesTheErrorOfTheFirstInTheList) {
  const Promise<int> first;
  const Promise<void> second;
  const Future<void> all = when_all(first.future(), second.future());
  second.fail(problem("second"));
  EXPECT_FALSE(all.ready());
  first.fail(problem("first"));
  EXPECT_TRUE(fails(all, ErrorKind::fault, {"first"}));
}

Task<int> plus_one(Future<int> input) { co_return 1 + co_await input; }

Task<> store_or_catch(Future<int> input, int* out) {
  try {
    *out = co_await plus_one(input);
  } catch (const Error&) {
    *out = -1;
  }
}

TEST(Futures, TasksNestAndRunOnWhenDropped) {
  const Promise<int> good;
  const Promise<int> bad;
  std::array<int, 2> results{};
  store_or_catch(good.future(), results.data());
  const Task<> kept = store_or_catch(bad.future(), &results[1]);
  good.succeed(1);
  bad.fail(problem());
  kept.get();
  EXPECT_THAT(results, ElementsAre(2, -1));
  EXPECT_TRUE(fails(plus_one(bad.future()), ErrorKind::fault));
}

}  // namespace
}  // namespace outlive::test
