#include <gmock/gmock.h>
#include <unistd.h>

#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using testing::Each;
using testing::ElementsAre;

class Pools : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Pools);

constexpr std::int64_t mib = 1 << 20;

TEST_P(Pools, AskingForAPebibyteCostsOnlyThatCall) {
  const Device& device = shared();
  EXPECT_TRUE(throws([&] { device.alloc<std::uint8_t>(std::int64_t{1} << 50); },
                     ErrorKind::out_of_memory, {"1 PiB"}));
  const Buffer<float> x = device.alloc<float>(4);
  device.submit(Fill{x, 1});
  EXPECT_THAT(device.download(x).get(), ElementsAre(1, 1, 1, 1));
  EXPECT_EQ(device.health().generation, 0);
}

TEST_P(Pools, FreedMemoryIsCachedUntilTrimmed) {
  const Device device = open();
  for (int round = 0; round < 5; ++round)
    device.submit(Fill{device.alloc<std::uint8_t>(6 * mib), 1}).get();
  MemoryUse pool = device.load().memory;
  EXPECT_EQ(pool.allocations, 5);
  EXPECT_EQ(pool.slabs_made, 1);
  EXPECT_EQ(pool.in_use, 0);
  EXPECT_EQ(pool.peak_in_use, 6 * mib);
  EXPECT_EQ(pool.reserved, 6 * mib);

  device.trim();
  pool = device.load().memory;
  EXPECT_EQ(pool.reserved, 0);
  // The same addresses, over new memory.
  EXPECT_THAT(device.download(device.alloc<int>(mib)).get(), Each(0));
}

TEST_P(Pools, TheLimitHoldsAndTheCacheGivesWay) {
  const Device device = open({.memory_limit = 16 * mib});
  {
    const std::array halves{device.alloc<std::uint8_t>(8 * mib),
                            device.alloc<std::uint8_t>(8 * mib)};
    EXPECT_TRUE(throws([&] { device.alloc<int>(1); }, ErrorKind::out_of_memory,
                       {"16 MiB in use", "limit of 16 MiB"}));
    device.submit(delay_on(device, halves[0]));
  }
  // This has to wait for the job to let go, and for both cached slabs to be released.
  EXPECT_THAT(device.download(device.alloc<int>(4 * mib).subrange(0, 2)).get(), ElementsAre(0, 0));
}

TEST_P(Pools, TheWholeCardRunningOutIsAnErrorNotARestart) {
  if (!on_gpu()) GTEST_SKIP() << "the system hands out its own memory lazily";
  const Device device = open({.memory_limit = INT64_MAX});
  const std::int64_t nearly_all = device.info().total_memory - 64 * mib;
  EXPECT_TRUE(throws([&] { device.alloc<std::uint8_t>(nearly_all); }, ErrorKind::out_of_memory));
  EXPECT_THAT(device.download(device.alloc<int>(1)).get(), ElementsAre(0));
  EXPECT_EQ(device.health().generation, 0);
}

TEST_P(Pools, SmallSealedBuffersShareASlab) {
  const Device device = open();
  std::vector<Buffer<int>> buffers;
  buffers.reserve(200);
  for (int i = 0; i < 200; ++i) buffers.push_back(device.upload(std::vector<int>(100, i), sealed));
  for (int i = 0; i < 200; ++i) ASSERT_THAT(device.download(buffers[i]).get(), Each(i));
  EXPECT_EQ(device.load().memory.slabs_made, 1);
}

TEST_P(Pools, HostBuffersArePooledWithinTheirLimit) {
  const Device device = open({.pinned_limit = 16 * mib});
  for (int round = 0; round < 3; ++round) {
    HostBuffer<int> frame = device.pinned<int>(mib);
    std::ranges::fill(frame, round);
    const HostBuffer<int> back = device.download(device.upload(frame), pinned).get();
    EXPECT_TRUE(std::ranges::equal(back, frame));
    EXPECT_EQ(device.load().pinned.in_use, 8 * mib);  // Nothing was staged.
  }
  EXPECT_EQ(device.load().pinned.slabs_made, 2);
  EXPECT_EQ(device.load().bytes_uploaded, 12 * mib);
  EXPECT_EQ(device.load().bytes_downloaded, 12 * mib);

  const HostBuffer<std::uint8_t> most = device.pinned<std::uint8_t>(14 * mib);
  EXPECT_TRUE(throws([&] { device.pinned<int>(mib); }, ErrorKind::out_of_memory, {"pinned"}));
}

TEST_P(Pools, LoadDescribesTheDevice) {
  const Device& device = shared();
  const Load load = device.load();
  EXPECT_GT(load.free_memory, 0);
  EXPECT_LT(load.free_memory, load.total_memory);
  EXPECT_EQ(load.total_memory, device.info().total_memory);
  EXPECT_EQ(load.compute_capability.major > 0, on_gpu());
}

// Under ThreadSanitizer most resident pages are its own, and it keeps those of the deepest queue.
std::int64_t own_memory_kib() {
#ifdef __SANITIZE_THREAD__
  return heap_in_use() / 1024;
#else
  return status_number(::getpid(), "RssAnon");
#endif
}

TEST_P(Pools, MemoryAndDescriptorsStayFlatOverAMillionCommands) {
  const Device device = open();
  const View weights = sealed_weights(device);
  const Buffer<float> shared_buffer = device.alloc<float>(4096);
  const jit::Kernel store = kernel(device, "store");
  // Ten commands a turn, of every kind, with allocation and ever-changing ranges.
  const auto run = [&](int turns) {
    for (int turn = 0; turn < turns; ++turn) {
      Request request(device, weights, 1);
      request.job.add(Fill{shared_buffer.subrange(turn % 4001, 1 + turn % 7), turn});
      request.job.add(Copy{weights, shared_buffer.view({2, 2}, {2, 1}, turn % 3989)});
      request.job.add(Cast{weights, shared_buffer.view({2, 2}, {2, 1}, turn % 3967)});
      request.job.add(jit::Launch{.kernel = store,
                                  .arguments = {shared_buffer.subrange(turn % 4093, 1), 1.0F}});
      device.submit(std::move(request.job), {.deadline = 1h});
      device.submit(Fill{shared_buffer.subrange(turn % 4091, 2), 0}).then([] {});
      if (turn % 64 == 0) {
        ASSERT_EQ(request.answer.get(), request.expected);
      }
    }
    await_spares(device);
  };
  const auto measure = [&] {
    const int worker = device.health().worker_pid;
    const Load load = device.load();
    return std::pair(
        std::array{open_descriptors(::getpid()), open_descriptors(worker), load.memory.in_use,
                   load.memory.reserved, load.pinned.in_use, load.pinned.reserved},
        std::array{own_memory_kib(), status_number(worker, "RssAnon")});
  };
  run(10'000);
  const auto [counts, resident_kib] = measure();
  run(100'000);
  const auto [later_counts, later_resident_kib] = measure();
  EXPECT_EQ(later_counts, counts);
  // A leak of 16 bytes a turn would exceed this.
  EXPECT_LT(later_resident_kib[0] - resident_kib[0], 1500);
  EXPECT_LT(later_resident_kib[1] - resident_kib[1], 1500);
}

TEST_P(Pools, KernelsThatAreDroppedAreUnloaded) {
  const Device device = open();
  const Buffer<float> x = device.alloc<float>(1);
  const auto cycle = [&](int turns) {
    for (int turn = 0; turn < turns; ++turn) {
      device.submit(jit::Launch{.kernel = kernel(device, "store"), .arguments = {x, 2.0F}}).get();
    }
    await_spares(device);
  };
  cycle(1);
  const int worker = device.health().worker_pid;
  const std::int64_t before = open_descriptors(worker);
  cycle(200);
  EXPECT_TRUE(eventually([&] { return open_descriptors(worker) <= before; }));
  EXPECT_THAT(device.download(x).get(), ElementsAre(2));
}

TEST_P(Pools, AnIdleWorkerSleeps) {
  const Device device = open();
  await_spares(device);
  const int worker = device.health().worker_pid;
  // Napping or yielding would switch thousands of times.
  EXPECT_TRUE(eventually([&] {
    const std::int64_t before = context_switches(worker) + context_switches(::getpid());
    std::this_thread::sleep_for(300ms);
    return context_switches(worker) + context_switches(::getpid()) - before < 40;
  }));
}

}  // namespace
}  // namespace outlive::test
