#include <gmock/gmock.h>

#include <future>
#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class Jobs : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Jobs);

// Keeps later jobs in the queue, until `release`.
class Blocker {
 public:
  explicit Blocker(const Device& device) : device_(device), launch_(stall(device)) {
    device.synchronize().get();
    const Future<void> running = device.submit(launch_, {.exclusive = true});
    EXPECT_TRUE(eventually([&] { return device.load().in_flight == 1; }));
    running.cancel();
  }

  // A cancelled job is not replayed.
  void release() const { kill_worker(device_); }

 private:
  const Device& device_;
  jit::Launch launch_;
};

TEST_P(Jobs, DownloadsSeeTheirPointInTheJob) {
  const Device& device = shared();
  const Buffer<int> x = device.alloc<int>(2);
  Job job;
  job.upload(x, std::array{1, 2});
  const auto before = job.download(x);
  job.add(Fill{x, 3});
  const auto after = job.download(x, pinned);
  device.submit(std::move(job)).get();
  EXPECT_THAT(before.get(), ElementsAre(1, 2));
  EXPECT_TRUE(std::ranges::equal(after.get(), std::array{3, 3}));
}

TEST_P(Jobs, ARefusedCommandLeavesTheJobAsItWas) {
  const Device& device = shared();
  const Buffer<int> x = device.alloc<int>(2);
  Job job;
  job.add(Fill{x, 1});
  EXPECT_REFUSED(job.add(Copy{device.alloc<int>(3), x}), "shapes");
  const auto answer = job.download(x);
  EXPECT_TRUE(job.replayable());
  device.submit(std::move(job));
  EXPECT_THAT(answer.get(), Each(1));
}

TEST_P(Jobs, AJobThatIsNeverSubmittedResolvesItsDownloads) {
  const auto answer = Job().download(shared().alloc<int>(1));
  EXPECT_TRUE(fails(answer, ErrorKind::cancelled));
}

TEST_P(Jobs, ReplayableSaysWhyNot) {
  const Device& device = shared();
  const View x = device.alloc(DType::f32, {2, 2});
  const View y = device.alloc(DType::f32, {2, 2});
  EXPECT_TRUE(Request(device, sealed_weights(device), 1).job.replayable());
  EXPECT_THAT(Request(device, x, 1).job.replayable().why_not, HasSubstr("gemm's b (command 2)"));

  Job columns;
  columns.add(Fill{x.slice(1, 0, 1), 1});
  columns.download<float>(x.slice(1, 0, 1));
  columns.add(Fill{x.slice(1, 1, 2), 2});
  columns.add(blas::Gemm{.a = x, .b = x, .c = y});
  EXPECT_TRUE(columns.replayable());

  Job accumulating;
  accumulating.add(Fill{x, 1});
  accumulating.add(blas::Gemm{.a = x, .b = x, .c = y, .beta = 1});
  EXPECT_THAT(accumulating.replayable().why_not, HasSubstr("gemm's c"));

  Job from_download;
  from_download.upload(x, device.download<float>(y, pinned).get());
  EXPECT_THAT(from_download.replayable().why_not, HasSubstr("HostBuffer"));
}

TEST_P(Jobs, ADeadlineThatPassesInTheQueueFailsThatJobAlone) {
  const Device& device = shared();
  const Buffer<int> x = device.alloc<int>(1);
  const Buffer<int> y = device.alloc<int>(1);
  const Future<void> ahead = device.submit(delay(device, 500ms), {.exclusive = true});
  Job job;
  job.add(Fill{x, 1});
  const auto answer = job.download(x);
  const Future<void> late = device.submit(std::move(job), {.deadline = 5ms});
  const Future<void> behind = device.submit(Fill{y, 2}, {.deadline = 1h});

  EXPECT_TRUE(fails(late, ErrorKind::deadline_exceeded, {"5 ms", "queued"}));
  EXPECT_FALSE(late.result().error().may_have_run());
  EXPECT_TRUE(fails(answer, ErrorKind::deadline_exceeded));
  EXPECT_TRUE(ahead.result().ok() && behind.result().ok());
  EXPECT_THAT(device.download(y).get(), ElementsAre(2));
  EXPECT_TRUE(fails(device.download(x), ErrorKind::deadline_exceeded, {"was to write it"}));
  EXPECT_EQ(device.health().generation, 0);
}

TEST_P(Jobs, ADeadlineNeverKills) {
  const Device& device = shared();
  const Buffer<int> x = device.alloc<int>(1);
  Job job;
  job.add(delay(device, 700ms));
  job.add(Fill{x, 1});
  device.synchronize().get();
  const Future<void> late = device.submit(std::move(job), {.deadline = 200ms});
  EXPECT_TRUE(fails(late, ErrorKind::deadline_exceeded));
  EXPECT_TRUE(late.result().error().may_have_run());
  EXPECT_THAT(device.download(x).get(), ElementsAre(1));
  EXPECT_EQ(device.health().generation, 0);
}

TEST_P(Jobs, ARunLimitDoesNotCountTimeSpentWaiting) {
  const Device& device = shared();
  const Buffer<int> x = device.alloc<int>(1);
  device.submit(delay_on(device, x, 600ms));
  EXPECT_TRUE(device.submit(Fill{x, 1}, {.run_limit = 300ms}).result().ok());
  EXPECT_REFUSED(device.submit(Fill{x, 1}, {.run_limit = 0ms}), "positive");
}

TEST_P(Jobs, CancellingWithdrawsAQueuedJob) {
  const Device device = open();
  const Buffer<int> x = device.alloc<int>(1);
  const Blocker blocker(device);
  const Future<void> future = device.submit(Fill{x, 1});
  EXPECT_TRUE(future.cancel());
  EXPECT_FALSE(future.cancel());
  EXPECT_TRUE(fails(future, ErrorKind::cancelled));
  blocker.release();
  EXPECT_TRUE(fails(device.download(x), ErrorKind::cancelled));
  const auto entries = device.manifest();
  EXPECT_EQ(std::ranges::find(entries, "fill", &ManifestEntry::formula)->served,
            1);  // The alloc's.
}

TEST_P(Jobs, AFullQueueBlocksSubmitAndRefusesTrySubmit) {
  const Device device = open({.queue_limit = 2});
  const Buffer<int> x = device.alloc<int>(1);
  const Buffer<int> y = device.alloc<int>(1);
  const Blocker blocker(device);
  EXPECT_TRUE(device.try_submit(Fill{x, 1}));
  EXPECT_EQ(device.load().queue_depth, 2);

  Job job;
  job.add(Fill{x, 2});
  const auto answer = job.download(x);
  // NOLINTBEGIN(bugprone-use-after-move): a refused job stays whole.
  EXPECT_FALSE(device.try_submit(std::move(job)));
  auto blocked = std::async(std::launch::async, [&] { return device.submit(std::move(job)); });
  // NOLINTEND(bugprone-use-after-move)
  EXPECT_EQ(blocked.wait_for(50ms), std::future_status::timeout);
  EXPECT_TRUE(fails(device.submit(Fill{y, 1}, {.deadline = 5ms}), ErrorKind::deadline_exceeded));

  blocker.release();
  blocked.get().get();
  EXPECT_THAT(answer.get(), ElementsAre(2));
}

TEST_P(Jobs, TheLongestJobsPassThroughTheRingAndALongerOneIsRefused) {
  const Device& device = shared();
  const Buffer<int> x = device.alloc<int>(1);
  int count = 0;
  for (int round = 0; round < 3; ++round) {
    Job job;
    const auto fill_up = [&] {
      for (;; ++count) job.add(Fill{x.view({1, 1, 1, 1, 1, 1, 1, 1}), count + 1});
    };
    EXPECT_REFUSED(fill_up(), "too long", "4 MiB");
    device.submit(std::move(job));
  }
  EXPECT_GT(count, 60'000);
  EXPECT_THAT(device.download(x).get(), ElementsAre(count));
}

TEST_P(Jobs, ContinuationsRunOnOneThreadWhereWaitingIsAnError) {
  const Device& device = shared();
  const jit::Launch slow = delay(device, 300ms);
  const auto first = device.synchronize().then([] { return std::this_thread::get_id(); });
  const auto second = device.synchronize().then([] { return std::this_thread::get_id(); });
  EXPECT_EQ(first.get(), second.get());
  EXPECT_NE(first.get(), std::this_thread::get_id());
  EXPECT_TRUE(fails(device.synchronize().then([&] { device.submit(slow).get(); }),
                    ErrorKind::would_deadlock));
}

TEST_P(Jobs, AStuckContinuationHoldsUpNoDeadline) {
  const Device& device = shared();
  std::promise<void> release;
  const auto stuck = device.synchronize().then([&] { release.get_future().wait(); });
  const Future<void> late = device.submit(delay(device, 200ms), {.deadline = 10ms});
  EXPECT_TRUE(fails(late, ErrorKind::deadline_exceeded));
  release.set_value();
  stuck.get();
}

Task<float> sum_of_square(Device device, View a, View c) {
  const auto product = device.submit(blas::Gemm{.a = a, .b = a, .c = c});
  co_await product;
  const blas::Gemm again{.a = a, .b = a, .c = c, .beta = 1};
  co_await device.submit(again);
  const std::vector<float> values = co_await device.download<float>(c);
  co_return values[0] + values[1] + values[2] + values[3];
}

TEST_P(Jobs, ATaskAwaitsWorkAndLeavesReferenceCountsAsTheyWere) {
  const Device& device = shared();
  device.synchronize().get();
  const std::int64_t before = device.load().memory.in_use;
  {
    const View a = sealed_weights(device);
    const View c = device.alloc(DType::f32, {2, 2});
    EXPECT_EQ(sum_of_square(device, a, c).get(), 2 * (7 + 10 + 15 + 22));
    EXPECT_EQ(device.load().memory.in_use, before + 512);
  }
  EXPECT_TRUE(eventually([&] { return device.load().memory.in_use == before; }));
}

// The kernel reads the same clock, so these bounds hold however slow the machine is.
TEST_P(Jobs, ATimedJobCountsAllItsOwnWorkAndNoneThatItWaitedFor) {
  const Device& device = shared();
  const View times = device.alloc(DType::i64, {3, 2});
  const auto stamp = [&](int row) {
    return jit::Launch{.kernel = kernel(device, "stamp"),
                       .arguments = {20'000, times.slice(0, row, row + 1)}};
  };
  const jit::Launch link = delay_on(device, times, 0ms);
  device.submit(job_of(stamp(0), link));
  const auto elapsed = device.time(job_of(link, device.record(job_of(stamp(1)))));
  device.submit(job_of(link, stamp(2)));
  const std::vector<std::int64_t> at = device.download<std::int64_t>(times).get();
  EXPECT_GE(elapsed.get() / 1us + 1, at[3] - at[2]);
  EXPECT_LE(elapsed.get() / 1us - 1, at[4] - at[1]);
  EXPECT_TRUE(fails(device.time(job_of(link), {.deadline = 0s}), ErrorKind::deadline_exceeded));
}

}  // namespace
}  // namespace outlive::test
