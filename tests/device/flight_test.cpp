#include "device/flight.hpp"

#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "device/recovery.hpp"
#include "device/worker_link.hpp"
#include "support/errors.hpp"
#include "support/fake_device.hpp"

namespace outlive::detail {
namespace {

// The test plays the worker.
class InFlight : public testing::Test {
 protected:
  void send(const Command auto& command, Priority priority = Priority::normal) {
    auto work = std::make_unique<Work>();
    record(work->program, command);
    work->options.priority = priority;
    flight.send(std::move(work));
  }

  // Loses the worker to one job's run limit, and gives the order in which all go on.
  std::vector<Ticket> order_after_blaming(Ticket overdue) {
    std::vector<WorkPointer> jobs = flight.abandon();
    const auto cause = std::make_shared<const Error>(ErrorKind::timeout, "overdue");
    Outcomes outcomes;
    triage(jobs, {.cause = *cause, .overdue = overdue}, latest, cause, outcomes);
    std::vector<Ticket> order;
    order.reserve(jobs.size());
    for (const WorkPointer& work : jobs) order.push_back(work->route.use.ticket);
    return order;
  }

  std::shared_ptr<FakeDevice> device = std::make_shared<FakeDevice>();
  View x = device->floats({2});
  std::shared_ptr<const Channel> channel =
      std::make_shared<Channel>(Boot{.lanes = {StreamPolicy::pooled, 1}, .slots = 4});
  Ordering ordering{channel->boot().lanes};
  Ticket latest = 0;
  Flight flight{channel, {}, ordering, latest};
};

TEST_F(InFlight, AJobRetiresOnlyAfterThoseItRanAfter) {
  send(Fill{x});
  send(Copy{x, device->floats({2})}, Priority::high);
  channel->progress().marked[1].store(2);
  EXPECT_FALSE(flight.next_finished());
  channel->progress().observed[0].store(1);
  EXPECT_EQ(flight.next_finished().value().work->route.use.ticket, 1);
  EXPECT_EQ(flight.next_finished().value().work->route.use.ticket, 2);
}

TEST_F(InFlight, StrayStoresIntoItsResultsFinishNothing) {
  send(Fill{x});
  send(Fill{x});
  std::mt19937_64 random(1);
  std::vector<std::uint64_t> words{
      1, 2, ~std::uint64_t{0}, 0x0101010101010101, 0x3f8000003f800000, Mark::encode(3)};
  while (words.size() < 100) words.push_back(random());
  for (const std::uint64_t word : words) {
    for (std::size_t at = 0; at < channel->results().size(); at += sizeof word) {
      std::memcpy(&channel->results()[at], &word, sizeof word);
    }
    ASSERT_FALSE(flight.next_finished());
    ASSERT_EQ(flight.issued(), 2);  // In doubt, all may have run.
  }
  channel->progress().marked[0].store(1);
  channel->status(0).failed.store(1);
  const Error garbled = flight.next_finished().value().refusal.value();
  EXPECT_NE(to_string(garbled.kind()), "unknown");
  EXPECT_LE(std::strlen(garbled.what()), sizeof(WireError));
}

TEST_F(InFlight, TheJobToBlameEndsBeforeBystandersRunAgain) {
  for (int i = 0; i < 3; ++i) send(Fill{device->floats({2})});
  EXPECT_THAT(order_after_blaming(2), testing::ElementsAre(2, 1, 3));
}

TEST_F(InFlight, TheJobToBlameStaysBehindOneThatWritesItsMemory) {
  send(Fill{x});
  send(Fill{x});
  EXPECT_THAT(order_after_blaming(2), testing::ElementsAre(1, 2));
}

TEST_F(InFlight, AJobDoesNotEndBeforeItStarts) {
  auto work = std::make_unique<Work>();
  const auto elapsed = work->elapsed = std::make_shared<std::chrono::nanoseconds>(1);
  flight.send(std::move(work));
  channel->status(0).start_stamp = 9;
  channel->progress().marked[0].store(1);
  ASSERT_TRUE(flight.next_finished());
  EXPECT_EQ(elapsed->count(), 0);
}

TEST(WorkerLinks, ASizeOrAnAddressThatCannotBeCostsTheWorker) {
  constexpr Reply::Kind hello = Reply::Kind::hello;
  const auto loss_after = [](const Reply& reply) {
    auto [ours, theirs] = Socket::pair();
    WorkerLink link({}, std::move(ours));
    theirs.send(reply, Blocking::no);
    return link.listen();
  };
  EXPECT_FALSE(loss_after({.kind = hello, .free_memory = 1, .bases = {0x7fff'ffff'f000}}));
  for (const std::int64_t bad : {std::int64_t{-1}, INT64_MAX}) {
    for (const Reply& reply : {Reply{.kind = hello, .free_memory = bad},
                               Reply{.kind = Reply::Kind::acknowledged, .free_memory = bad},
                               Reply{.kind = hello, .bases = {.device = bad}},
                               Reply{.kind = hello, .bases = {.host = bad}},
                               Reply{.kind = hello, .bases = {.managed = bad}}}) {
      EXPECT_TRUE(test::is(loss_after(reply).value().cause, ErrorKind::device_lost, {"no sense"}));
    }
  }
}

}  // namespace
}  // namespace outlive::detail
