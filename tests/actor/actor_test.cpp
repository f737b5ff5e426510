#include "actor/actor.hpp"

#include <gmock/gmock.h>

#include <future>

#include "actor/mailbox.hpp"
#include "actor/supervision.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

TEST(Mailboxes, AFullOneHoldsItsSenderUntilThereIsRoom) {
  Mailbox<int> mailbox(1);
  ASSERT_TRUE(mailbox.send(1));
  auto sender = std::async(std::launch::async, [&] { return mailbox.send(2); });
  EXPECT_EQ(sender.wait_for(20ms), std::future_status::timeout);
  EXPECT_EQ(mailbox.receive(), 1);
  EXPECT_TRUE(sender.get());
  EXPECT_EQ(mailbox.receive(), 2);
}

TEST(Mailboxes, ClosingReleasesSendersAndKeepsWhatWasAccepted) {
  Mailbox<int> mailbox(1);
  ASSERT_TRUE(mailbox.send(1));
  auto sender = std::async(std::launch::async, [&] { return mailbox.send(2); });
  mailbox.close();
  EXPECT_FALSE(sender.get());
  EXPECT_EQ(mailbox.receive(), 1);
  EXPECT_EQ(mailbox.receive(), std::nullopt);
}

TEST(Actors, OneHandlesAllItsMailInOrderBeforeItStops) {
  std::vector<int> seen;
  Actor actor("test", 2);
  for (int i = 0; i < 100; ++i) actor.post([&seen, i] { seen.push_back(i); });
  actor.stop(never);
  EXPECT_EQ(seen.size(), 100);
  EXPECT_TRUE(std::ranges::is_sorted(seen));
  EXPECT_FALSE(actor.post([] {}));
}

TEST(Actors, AStuckOneIsLeftBehindAtTheLimit) {
  std::promise<void> release;
  const auto finished = std::make_shared<std::promise<void>>();
  {
    Actor actor("test", 1);
    actor.post([released = release.get_future().share(), finished] {
      released.wait();
      finished->set_value();
    });
    actor.stop(after(1ms));
  }
  release.set_value();
  EXPECT_EQ(finished->get_future().wait_for(30s), std::future_status::ready);
}

TEST(RestartBudgets, TheWindowSlides) {
  const Clock::time_point start{};
  RestartBudget budget(2, 60s);
  EXPECT_TRUE(budget.draw(start));
  EXPECT_TRUE(budget.draw(start + 30s));
  EXPECT_FALSE(budget.draw(start + 59s));
  EXPECT_TRUE(budget.draw(start + 60s));
  EXPECT_FALSE(budget.draw(start + 89s));
}

TEST(Backoffs, ThePauseDoublesToItsLimitAndIsForgotten) {
  Backoff backoff(5ms, 30ms);
  std::vector<std::int64_t> pauses;
  Clock::time_point now{};
  for (const auto gap : {0ms, 100ms, 100ms, 100ms, 100ms, 5000ms}) {
    now += gap;
    pauses.push_back((backoff.fail(now) - now) / 1ms);
  }
  EXPECT_THAT(pauses, testing::ElementsAre(5, 10, 20, 30, 30, 5));
}

TEST(Backoffs, AFailureWithinAPauseDoesNotPutOffItsEnd) {
  Backoff backoff(10ms, 80ms);
  const Clock::time_point start{};
  EXPECT_EQ(backoff.fail(start), start + 10ms);
  EXPECT_EQ(backoff.fail(start + 9ms), start + 10ms);
  EXPECT_EQ(backoff.fail(start + 10ms), start + 30ms);
}

}  // namespace
}  // namespace outlive::detail
