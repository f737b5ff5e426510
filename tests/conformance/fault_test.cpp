// A GPU may be shared, so these tests cause about twenty faults on it in all.

#include <gmock/gmock.h>

#include <mutex>

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using testing::Each;
using testing::ElementsAre;

class Faults : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Faults);

// Gives the jobs that are submitted next time to reach the worker before it faults.
Job soon_faulting(const Device& device, const jit::Launch& bad) {
  Job job;
  job.add(delay(device, 100ms));
  job.add(bad);
  return job;
}

// Still running when `soon_faulting` strikes.
Request slow_request(const Device& device, const View& weights, float value) {
  Request request(device, weights, value);
  request.job.add(delay(device, 250ms));
  return request;
}

TEST_P(Faults, ANullStoreCostsItsOwnJobAndNoOther) {
  const Device device = open({.libraries = {Library::blas}, .stream_policy = StreamPolicy::single});
  const View weights = sealed_weights(device);
  std::mutex mutex;
  std::vector<DeviceState> states;
  const Subscription watching = device.watch([&](const Health& health) {
    const std::scoped_lock lock(mutex);
    states.push_back(health.state);
  });
  std::vector<Request> requests;
  requests.reserve(10);
  for (int i = 0; i < 10; ++i) requests.emplace_back(device, weights, i);
  Job bad = soon_faulting(device, null_store(device));
  await_spares(device);

  const Future<void> crash = device.submit(std::move(bad));
  for (Request& request : requests) device.submit(std::move(request.job));
  EXPECT_TRUE(fails(crash, ErrorKind::fault, {"illegal", "store"}));
  EXPECT_GE(device.health().generation, 1);
  for (const Request& request : requests) EXPECT_EQ(request.answer.get(), request.expected);

  device.synchronize().then([] {}).get();
  const std::scoped_lock lock(mutex);
  ASSERT_EQ(states.size(), 2 * device.health().generation);
  for (std::size_t i = 0; i < states.size(); ++i) {
    EXPECT_EQ(states[i], i % 2 == 0 ? DeviceState::restarting : DeviceState::ready);
  }
}

TEST_P(Faults, AStoreIntoASealedBufferFaultsAndChangesNothing) {
  const Device device = open();
  const Buffer<float> uploaded = device.upload(std::array{1.0F, 2.0F}, sealed);
  const Buffer<float> copied = device.seal(device.upload(std::array{3.0F, 4.0F}));
  const jit::Kernel store = kernel(device, "store");
  // The first worker filled them, and the second was a spare at the time.
  EXPECT_TRUE(fails(device.submit(jit::Launch{.kernel = store, .arguments = {copied, 9.0F}}),
                    ErrorKind::fault));
  EXPECT_TRUE(fails(device.submit(jit::Launch{.kernel = store, .arguments = {uploaded, 9.0F}}),
                    ErrorKind::fault));
  EXPECT_EQ(device.health().generation, 2);
  EXPECT_THAT(device.download(uploaded).get(), ElementsAre(1, 2));
  EXPECT_THAT(device.download(copied).get(), ElementsAre(3, 4));
}

TEST_P(Faults, ATrapIsAFaultToo) {
  const Device device = open();
  EXPECT_TRUE(fails(device.submit(jit::Launch{.kernel = kernel(device, "trap")}), ErrorKind::fault,
                    {"trap"}));
  EXPECT_THAT(device.download(device.alloc<int>(1)).get(), ElementsAre(0));
}

TEST_P(Faults, AKernelPastItsRunLimitStoresNothingIntoLaterWork) {
  const Device device = open();
  const Buffer<float> x = device.alloc<float>(1024);
  const jit::Launch runaway{.kernel = kernel(device, "keep_storing"), .arguments = {x, 1024}};
  Job next;
  next.add(Fill{x, 5});
  next.add(delay(device));
  const auto answer = next.download(x);
  await_spares(device);

  const Future<void> overdue = device.submit(runaway, {.run_limit = 200ms});
  device.submit(std::move(next));
  EXPECT_TRUE(fails(overdue, ErrorKind::timeout, {"200 ms", "keep_storing"}));
  EXPECT_THAT(answer.get(), Each(5));
  EXPECT_EQ(device.health().generation, 1);
}

TEST_P(Faults, OrdinaryBuffersAreStaleUntilOverwritten) {
  const Device device = open();
  const View x = device.upload(std::array{1, 2, 3, 4}).view({2, 2});
  const View y = device.alloc(DType::i32, {2, 2});
  device.submit(null_store(device), {.exclusive = true}).wait();
  EXPECT_TRUE(fails(device.download<int>(x), ErrorKind::stale_buffer,
                    {"generation 1", "a kernel faulted"}));
  device.submit(Copy{x, y});
  EXPECT_TRUE(fails(device.download<int>(y), ErrorKind::stale_buffer, {"a kernel faulted"}));

  device.submit(Fill{x.slice(1, 0, 1), 7});
  EXPECT_THAT(device.download<int>(x.slice(1, 0, 1)).get(), ElementsAre(7, 7));
  EXPECT_TRUE(fails(device.download<int>(x.slice(0, 0, 1)), ErrorKind::stale_buffer));
  device.upload(x.slice(1, 1, 2), std::array{8, 9});
  EXPECT_THAT(device.download<int>(x).get(), ElementsAre(7, 8, 7, 9));
}

TEST_P(Faults, WorkThatCannotBeReplayedIsLostAndQueuedWorkRunsIfItCan) {
  const Device device = open({.libraries = {Library::blas}});
  const View weights = sealed_weights(device);
  const Buffer<float> x = device.alloc<float>(1);
  const Buffer<float> y = device.alloc<float>(1);
  const jit::Launch in_place = delay_on(device, x, 2s);
  Request queued(device, weights, 1);
  Job bad = soon_faulting(device, null_store(device));
  // Loading a kernel waits for the running ones, so the last has to be loaded by now.
  device.submit(jit::Launch{.kernel = kernel(device, "store"), .arguments = {y, 0.0F}});
  await_spares(device);

  const Future<void> lost = device.submit(in_place);
  const Future<void> crash = device.submit(std::move(bad));
  device.submit(std::move(queued.job), {.exclusive = true});
  const auto stale = device.download(y);
  EXPECT_TRUE(fails(crash, ErrorKind::fault));
  EXPECT_TRUE(fails(lost, ErrorKind::device_lost, {"may have run", "not replayable", "(touched)"}));
  EXPECT_TRUE(lost.result().error().may_have_run());
  EXPECT_EQ(queued.answer.get(), queued.expected);
  EXPECT_TRUE(fails(stale, ErrorKind::stale_buffer));
  EXPECT_FALSE(stale.result().error().may_have_run());
}

TEST_P(Faults, BlameFindsTheCulpritAmongInnocentKernels) {
  const Device device = open({.libraries = {Library::blas}});
  const View weights = sealed_weights(device);
  Request before = slow_request(device, weights, 1);
  Request after = slow_request(device, weights, 2);
  Job bad = soon_faulting(device, null_store(device));
  await_spares(device);

  device.submit(std::move(before.job));
  const Future<void> crash = device.submit(std::move(bad));
  device.submit(std::move(after.job));
  EXPECT_TRUE(fails(crash, ErrorKind::fault));
  EXPECT_EQ(before.answer.get(), before.expected);
  EXPECT_EQ(after.answer.get(), after.expected);
  EXPECT_EQ(device.health().generation, 2);
}

TEST_P(Faults, TheOnlyKernelInFlightIsBlamedThoughItCannotRunAgain) {
  const Device device = open({.libraries = {Library::blas}, .stream_policy = StreamPolicy::single});
  Request request(device, sealed_weights(device), 1);
  Job bad = soon_faulting(device, null_store(device));
  bad.download(device.alloc<int>(1));
  await_spares(device);

  const Future<void> crash = device.submit(std::move(bad));
  device.submit(std::move(request.job));
  EXPECT_TRUE(fails(crash, ErrorKind::fault));
  EXPECT_EQ(request.answer.get(), request.expected);
  EXPECT_EQ(device.health().generation, 1);
}

TEST_P(Faults, IfNoSuspectFaultsAloneAllSucceed) {
  const Device device = open({.libraries = {Library::blas}});
  const Buffer<int> word = device.alloc<int>(1);
  const Buffer<std::int64_t> address = device.alloc<std::int64_t>(1);
  device.submit(jit::Launch{.kernel = kernel(device, "address_of"), .arguments = {word, address}});
  Job flaky = soon_faulting(device, {.kernel = kernel(device, "fault_once"),
                                     .arguments = {device.seal(address), nullptr}});
  Request other = slow_request(device, sealed_weights(device), 1);
  await_spares(device);

  const Future<void> done = device.submit(std::move(flaky));
  device.submit(std::move(other.job));
  EXPECT_TRUE(done.result().ok());
  EXPECT_EQ(other.answer.get(), other.expected);
  EXPECT_EQ(device.health().generation, 1);
}

TEST_P(Faults, AJobIsAttemptedThreeTimesAtMost) {
  const Device device = open();
  const Future<void> unlucky = device.submit(stall(device));
  for (int attempt = 1; attempt <= 3; ++attempt) {
    ASSERT_FALSE(unlucky.ready());
    ASSERT_TRUE(eventually([&] { return device.load().in_flight == 1; }));
    ASSERT_FALSE(unlucky.wait_for(100ms));  // The worker takes it up meanwhile.
    kill_worker(device);
  }
  EXPECT_TRUE(fails(unlucky, ErrorKind::device_lost, {"attempted 3 times"}));
}

TEST_P(Faults, EachCompletionPolicyCompletesWorkAndReportsAFault) {
  for (const CompletionPolicy policy :
       {CompletionPolicy::marks, CompletionPolicy::events, CompletionPolicy::host_function,
        CompletionPolicy::blocking}) {
    SCOPED_TRACE(static_cast<int>(policy));
    const Device device = open({.spares = 1, .completion_policy = policy, .spin = 0us});
    const Buffer<int> x = device.alloc<int>(1);
    for (int i = 0; i < 2000; ++i)
      device.submit(Fill{x, i}, {.priority = i % 7 == 0 ? Priority::high : Priority::normal});
    EXPECT_THAT(device.download(x).get(), ElementsAre(1999));
    EXPECT_TRUE(fails(device.submit(null_store(device)), ErrorKind::fault));
    EXPECT_TRUE(device.submit(Fill{x, 1}, {.run_limit = 10s}).result().ok());
  }
}

TEST_P(Faults, ASnapshotRestoresTheLastUpdateThatSucceeded) {
  const Device device = open();
  const Buffer<int> a = device.upload(std::array{1, 2, 3});
  const Buffer<double> b = device.upload(std::array{0.5});
  const Snapshot snapshot = device.snapshot({a, b});
  device.submit(Fill{a, 0});
  snapshot.restore();
  EXPECT_THAT(device.download(a).get(), ElementsAre(1, 2, 3));

  device.submit(Fill{a, 4});
  snapshot.update();
  device.submit(Fill{a, 5});
  // Nothing waits here: the update finds its views stale, and the restore means the copy before it.
  device.submit(null_store(device), {.exclusive = true});
  const Future<void> failed = snapshot.update();
  snapshot.restore();
  EXPECT_THAT(device.download(a).get(), Each(4));
  EXPECT_THAT(device.download(b).get(), ElementsAre(0.5));
  EXPECT_TRUE(fails(failed, ErrorKind::stale_buffer));
  EXPECT_TRUE(fails(snapshot.updated(), ErrorKind::stale_buffer));

  device.submit(Fill{a, 6});
  snapshot.update().get();
  kill_worker(device);
  EXPECT_TRUE(fails(device.snapshot({a}).restore(), ErrorKind::stale_buffer, {"no update"}));
  snapshot.restore();
  EXPECT_THAT(device.download(a).get(), Each(6));
  EXPECT_REFUSED(device.snapshot({device.seal(a)}), "sealed");
}

TEST_P(Faults, AnAddressInASealedBufferHoldsInTheNextWorker) {
  const Device device = open({.spares = 0});
  const Buffer<float> target = device.upload(std::array{7.0F}, sealed);
  const Buffer<std::int64_t> address = device.alloc<std::int64_t>(1);
  device.submit(
      jit::Launch{.kernel = kernel(device, "address_of"), .arguments = {target, address}});
  const Buffer<std::int64_t> table = device.seal(address);
  device.synchronize().get();
  kill_worker(device);
  const Buffer<float> value = device.alloc<float>(1);
  device.submit(jit::Launch{.kernel = kernel(device, "load_from"), .arguments = {table, value}});
  EXPECT_THAT(device.download(value).get(), ElementsAre(7));
}

TEST_P(Faults, EachWayThatCpuCodeCrashesIsAFault) {
  if (on_gpu()) GTEST_SKIP() << "these are the CPU's own";
  const Device device = open({.supervision = {.max_restarts = 0}});
  for (const char* code :
       {"#include <stdlib.h>\nvoid k(int) { abort(); }",
        "#include <stdlib.h>\nvoid k(int) { exit(0); }",
        "void k(int zero) { volatile int x = 7; x = x / zero; }",
        "void k(int n) { volatile char pad[999]; pad[0] = 1; if (n >= 0) k(n + 1); pad[1] = 1; }",
        "int* volatile null; int at_load = *null; void k(int) {}"}) {
    const jit::Kernel bad = device.compile({.code = code, .name = "k"}).get();
    EXPECT_TRUE(
        fails(device.submit(jit::Launch{.kernel = bad, .arguments = {0}}), ErrorKind::fault))
        << code;
  }
  const jit::Kernel thrower = device.compile({.code = "void k() { throw 1; }", .name = "k"}).get();
  EXPECT_TRUE(fails(device.submit(jit::Launch{.kernel = thrower}), ErrorKind::library_error));
  EXPECT_EQ(device.health().generation, 5);
}

}  // namespace
}  // namespace outlive::test
