// A device that has used up its restart budget.

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <mutex>
#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/rigged_worker.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;

class CoolingDown : public OnEachBackend {
 protected:
  static bool becomes_ready(const Device& device) {
    return eventually([&] { return device.health().state == DeviceState::ready; });
  }
};
OUTLIVE_ON_EACH_BACKEND(CoolingDown);

TEST_P(CoolingDown, AfterFourKillsAllThatIsSealedCanBeReadAndTheDeviceServesAgain) {
  const Device device = open();
  const Buffer<int> weights = device.upload(std::array{1, 2}, sealed);
  const Buffer<int> state = device.upload(std::array{3, 4});
  const Snapshot snapshot = device.snapshot({state});
  device.synchronize().get();
  for (int i = 0; i < 4; ++i) kill_worker(device);

  const Health health = device.health();
  EXPECT_EQ(health.state, DeviceState::failed);
  EXPECT_TRUE(health.retry_time);
  EXPECT_THAT(device.download(weights).get(), ElementsAre(1, 2));
  snapshot.restore();
  EXPECT_THAT(device.download(state).get(), ElementsAre(3, 4));
  ASSERT_TRUE(becomes_ready(device));
  EXPECT_FALSE(device.health().retry_time);
  EXPECT_TRUE(serves(device));
}

TEST_P(CoolingDown, WorkIsRefusedAndItsOutputsSaySoButReadsAreServed) {
  const Device device = open({.supervision = {.max_restarts = 1, .cool_down = 1h}});
  const Buffer<int> weights = device.upload(std::array{1}, sealed);
  const Buffer<int> x = device.alloc<int>(1);
  for (int i = 0; i < 2; ++i) device.submit(null_store(device)).wait();  // Faults are free.
  kill_worker(device);
  EXPECT_TRUE(serves(device));
  EXPECT_TRUE(is(device.health().last_error.value(), ErrorKind::device_lost, {"worker"}));

  const Future<void> unfinished = device.submit(stall(device));
  kill_worker(device);
  EXPECT_TRUE(fails(unfinished, ErrorKind::device_failed, {"1 restarts"}));
  EXPECT_EQ(device.health().state, DeviceState::failed);
  const Future<void> later = device.submit(Job());
  EXPECT_TRUE(later.ready());
  EXPECT_TRUE(fails(later, ErrorKind::device_failed));
  EXPECT_TRUE(throws([&] { device.alloc<int>(1); }, ErrorKind::device_failed));
  EXPECT_TRUE(throws([&] { device.upload(std::array{1}, sealed); }, ErrorKind::device_failed));

  device.submit(Copy{weights, x});
  EXPECT_THAT(device.download(x).get(), ElementsAre(1));
  device.submit(Fill{x, 5});
  EXPECT_TRUE(fails(device.download(x), ErrorKind::device_failed, {"was to write it"}));

  const std::uint64_t generation = device.health().generation;
  device.restart();
  EXPECT_TRUE(serves(device));
  EXPECT_EQ(device.health().generation, generation);
}

TEST_P(CoolingDown, ASealedUploadThatWasQueuedStillLands) {
  const Device device = open({.supervision = {.max_restarts = 0, .cool_down = 1h}});
  device.submit(stall(device));
  const Buffer<int> weights = device.upload(std::array{1, 2}, sealed);
  kill_worker(device);
  EXPECT_EQ(device.health().state, DeviceState::failed);
  EXPECT_THAT(device.download(weights).get(), ElementsAre(1, 2));
}

TEST_P(CoolingDown, AJobDrawsOnTheBudgetOnce) {
  const Device device = open({.supervision = {.max_restarts = 1}});
  const Future<void> unlucky = device.submit(stall(device));
  for (int attempt = 1; attempt <= 3; ++attempt) {
    ASSERT_TRUE(eventually([&] { return device.load().in_flight == 1; }));
    ASSERT_FALSE(unlucky.wait_for(100ms));  // The worker takes it up meanwhile.
    kill_worker(device);
  }
  EXPECT_TRUE(fails(unlucky, ErrorKind::device_lost, {"attempted 3 times"}));
  EXPECT_TRUE(serves(device));
}

TEST_P(CoolingDown, FailedStartsRefuseWorkOnlyOnceNoWorkerServes) {
  const RiggedWorker worker("exit 7");
  const Device device = open({.spares = 1, .supervision = {.cool_down = 50ms}});
  const Buffer<int> weights = device.upload(std::array{1}, sealed);
  std::mutex mutex;
  std::vector<std::chrono::nanoseconds> pauses;
  const Subscription watching = device.watch([&](const Health& health) {
    const std::scoped_lock lock(mutex);
    if (health.retry_time) pauses.push_back(*health.retry_time - health.last_error_time);
  });
  await_spares(device, 1);
  worker.arm();
  device.submit(null_store(device)).wait();
  EXPECT_FALSE(device.submit(delay(device, 100ms))
                   .then([&] { return device.health().warm_spares > 0; })
                   .get());
  EXPECT_TRUE(serves(device));

  device.submit(null_store(device)).wait();
  EXPECT_TRUE(fails(device.synchronize(), ErrorKind::device_failed, {"3 restarts"}));
  const auto read = device.download(weights);
  EXPECT_TRUE(eventually([&] {
    const std::scoped_lock lock(mutex);
    return !pauses.empty() && pauses.back() > 200ms;
  })) << "the pause grows";
  EXPECT_FALSE(read.ready());
  worker.disarm();
  EXPECT_THAT(read.get(), ElementsAre(1));
  ASSERT_TRUE(becomes_ready(device));
  EXPECT_TRUE(serves(device));
}

TEST_P(CoolingDown, AReadDoesNotWaitForEverForAWorker) {
  if (on_gpu()) GTEST_SKIP() << "a worker may need longer than this test allows to start";
  const RiggedWorker worker("exit 7");
  const Device device =
      open({.spares = 0,
            .supervision = {.restart_window = 400ms, .start_timeout = 1500ms, .cool_down = 50ms}});
  const Buffer<int> weights = device.upload(std::array{1}, sealed);
  device.synchronize().get();
  worker.arm();
  kill_worker(device);
  EXPECT_TRUE(fails(device.download(weights), ErrorKind::device_failed, {"restarts"}));
  worker.disarm();
  ASSERT_TRUE(becomes_ready(device));
  EXPECT_THAT(device.download(weights).get(), ElementsAre(1));
}

TEST_P(CoolingDown, ThreeFaultsWhileDescriptorsRunOutLoseNothing) {
  const Device device = open();
  const Buffer<int> weights = device.upload(std::array{1, 2}, sealed);
  const Buffer<int> state = device.upload(std::array{3, 4});
  const Snapshot snapshot = device.snapshot({state});
  const jit::Launch crash = null_store(device);
  device.synchronize().get();
  device.download(weights).get();
  await_spares(device);
  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{3, usual.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &none);
  for (int i = 0; i < 3; ++i) device.submit(crash).wait();
  const bool refused = eventually([&] { return device.health().retry_time.has_value(); });
  const auto read = device.download(weights);
  std::this_thread::sleep_for(500ms);
  ::setrlimit(RLIMIT_NOFILE, &usual);

  EXPECT_TRUE(refused);
  EXPECT_THAT(read.get(), ElementsAre(1, 2));
  ASSERT_TRUE(becomes_ready(device));
  EXPECT_TRUE(serves(device));
  snapshot.restore().get();
  EXPECT_THAT(device.download(state).get(), ElementsAre(3, 4));
}

TEST_P(CoolingDown, OnlyADeciderEndsTheDeviceForGood) {
  const auto decider = [](const Error& error) {
    return error.kind() == ErrorKind::device_failed ? Directive::escalate : Directive::resume;
  };
  const Device device = open({.spares = 0, .supervision = {.max_restarts = 0, .decider = decider}});
  kill_worker(device);
  EXPECT_EQ(device.health().state, DeviceState::failed);
  EXPECT_FALSE(device.health().retry_time);
  EXPECT_TRUE(fails(device.synchronize(), ErrorKind::device_failed, {"escalated", "0 restarts"}));
  EXPECT_TRUE(throws([&] { device.restart(); }, ErrorKind::device_failed));
}

}  // namespace
}  // namespace outlive::test
