#include <gmock/gmock.h>

#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using testing::Each;
using testing::ElementsAre;

class Order : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Order);

// High priority has streams of its own, which makes sure that two jobs are on different ones.
constexpr SubmitOptions elsewhere{.priority = Priority::high};

Job delayed(const Device& device, const Command auto& command) {
  Job job;
  job.add(delay(device));
  job.add(command);
  return job;
}

TEST_P(Order, ABufferThatIsDroppedInFlightIsNotReused) {
  const Device& device = shared();
  const Buffer<float> y = device.alloc<float>(1000);
  device.submit(delayed(device, Copy{device.upload(std::vector<float>(1000, 1)), y}), elsewhere);
  device.submit(Fill{device.alloc<float>(1000), 9});
  EXPECT_THAT(device.download(y).get(), Each(1));
}

TEST_P(Order, AnUploadIsCopiedBeforeTheCallReturns) {
  const Device& device = shared();
  const Buffer<int> x = device.alloc<int>(3);
  std::vector source{1, 2, 3};
  device.submit(delay_on(device, x));
  device.upload(x, source);
  std::ranges::fill(source, 0);
  EXPECT_THAT(device.download(x).get(), ElementsAre(1, 2, 3));
}

TEST_P(Order, RefillingAHostBufferWaitsForItsUpload) {
  const Device& device = shared();
  const Buffer<int> x = device.alloc<int>(3);
  HostBuffer<int> frame = device.pinned<int>(3);
  std::ranges::fill(frame, 1);
  device.submit(delay_on(device, x));
  device.upload(x, frame);
  frame[1] = 2;
  EXPECT_THAT(device.download(x).get(), Each(1));
}

TEST_P(Order, EachHazardHoldsAcrossStreamsUnderEachPolicy) {
  for (const StreamPolicy policy :
       {StreamPolicy::pooled, StreamPolicy::per_actor, StreamPolicy::single}) {
    SCOPED_TRACE(static_cast<int>(policy));
    const Device device = open({.spares = 0, .stream_policy = policy});
    const Buffer<int> x = device.alloc<int>(4);
    const Buffer<int> y = device.alloc<int>(4);
    const Buffer<int> z = device.alloc<int>(4);

    // A read after a write, over part of the range.
    device.submit(delayed(device, Fill{x.subrange(0, 3), 1}), elsewhere);
    EXPECT_THAT(device.download(x.subrange(2, 2)).get(), ElementsAre(1, 0));

    // A write after two reads, of which the earlier is the slower.
    device.submit(delayed(device, Copy{x, y}), elsewhere);
    device.submit(Copy{x, z});
    device.submit(Fill{x, 2});
    EXPECT_THAT(device.download(y).get(), ElementsAre(1, 1, 1, 0));

    // A write after a write.
    device.submit(delayed(device, Fill{x, 3}), elsewhere);
    device.submit(Fill{x.subrange(1, 1), 4});
    EXPECT_THAT(device.download(x).get(), ElementsAre(3, 4, 3, 3));
  }
}

TEST_P(Order, WorkOnDisjointRangesOfOneBufferOverlaps) {
  const Device& device = shared();
  const Buffer<int> flags = device.alloc<int>(4);
  const Buffer<std::int64_t> addresses = device.alloc<std::int64_t>(2);
  const jit::Kernel meet = kernel(device, "meet");
  for (int i = 0; i < 2; ++i) {
    device.submit(jit::Launch{.kernel = kernel(device, "address_of"),
                              .arguments = {flags.subrange(i, 1), addresses.subrange(i, 1)}});
  }
  device.synchronize().get();
  // Each ends only once the other has begun.
  for (int i = 0; i < 2; ++i) {
    device.submit(jit::Launch{.kernel = meet,
                              .arguments = {flags.subrange(i, 1), addresses.subrange(1 - i, 1),
                                            flags.subrange(2 + i, 1)}});
  }
  EXPECT_THAT(device.download(flags).get(), Each(1));
}

TEST_P(Order, AnExclusiveJobOverlapsNothing) {
  const Device& device = shared();
  const Buffer<std::int64_t> times = device.alloc<std::int64_t>(6);
  const jit::Kernel stamp = kernel(device, "stamp");
  for (int i = 0; i < 3; ++i) {
    device.submit(jit::Launch{.kernel = stamp, .arguments = {20'000, times.subrange(2 * i, 2)}},
                  {.exclusive = i == 1});
  }
  EXPECT_TRUE(std::ranges::is_sorted(device.download(times).get()));
}

TEST_P(Order, AShortJobResolvesWithoutWaitingForALongOneBehindIt) {
  const Device device = open({.spares = 0, .close_timeout = 0ms});
  const Buffer<int> x = device.alloc<int>(1);
  const jit::Launch slow = delay_on(device, x, 4s);
  // Held back, so that the worker gets the next two at once.
  device.submit(delay_on(device, x), {.exclusive = true});
  const Future<void> quick = device.submit(Fill{x, 1});
  const Future<void> long_one = device.submit(slow);
  quick.get();
  EXPECT_FALSE(long_one.wait_for(10ms));
}

TEST_P(Order, ThreadsMayShareADeviceAndItsBuffers) {
  const Device& device = shared();
  const Buffer<unsigned> one = device.upload(std::array{1U}, sealed);
  const Buffer<unsigned> total = device.alloc<unsigned>(1);
  const jit::Launch step{.kernel = kernel(device, "accumulate"),
                         .arguments = {one, 1, total, 1, 1}};
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (int i = 0; i < 500; ++i) {
        const Future<void> done =
            device.submit(step, {.priority = thread % 2 == 0 ? Priority::high : Priority::normal});
        if (i % 50 == thread) done.get();
      }
    });
  }
  threads.clear();
  unsigned expected = 0;
  for (int i = 0; i < 8 * 500; ++i) expected = 3 * expected + 1;
  EXPECT_THAT(device.download(total).get(), ElementsAre(expected));
}

TEST_P(Order, AFailureReachesDependentWorkAndNothingElse) {
  const Device& device = shared();
  const Buffer<float> x = device.alloc<float>(4);
  const Buffer<float> y = device.alloc<float>(4);
  const Buffer<float> z = device.alloc<float>(4);
  // Only the worker can refuse this, and by then the copies are on their way. Its future is
  // dropped.
  const jit::Launch refused{.kernel = kernel(device, "store"),
                            .arguments = {x.subrange(0, 2), 1.0F},
                            .shared_bytes = 1 << 30};
  device.submit(delayed(device, refused));
  device.submit(Copy{x, y}, elsewhere);
  const Future<void> second_hand = device.submit(Copy{y, z});
  EXPECT_THAT(device.download(x.subrange(2, 2)).get(), Each(0));
  EXPECT_TRUE(fails(second_hand, ErrorKind::library_error, {"copy's from", "shared memory"}));
  EXPECT_TRUE(fails(device.download(z), ErrorKind::library_error, {"shared memory"}));

  device.submit(Fill{z, 5});
  EXPECT_THAT(device.download(z).get(), Each(5));
  EXPECT_EQ(device.health().generation, 0);
}

}  // namespace
}  // namespace outlive::test
