#include <gmock/gmock.h>

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using testing::Each;
using testing::ElementsAre;

class Managed : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Managed);

constexpr std::int64_t limit = 8 << 20;

TEST_P(Managed, ItServesAnyCommandAndGoesStaleLikeOtherMemory) {
  const Device device = open({.managed_limit = limit});
  const View x = device.managed(DType::f32, {2, 2});
  const View weights = sealed_weights(device);
  EXPECT_THAT(device.download<float>(x).get(), Each(0));
  const Graph graph = device.record(job_of(
      blas::Gemm{weights, weights, x}, Prefetch{x, Location::host}, blas::Scal{x.view({4}), 2}));
  for (int round = 0; round < 2; ++round) {
    device.submit(graph);
    EXPECT_THAT(device.download<float>(x).get(), ElementsAre(14, 20, 30, 44));
    kill_worker(device);
    EXPECT_TRUE(fails(device.download<float>(x), ErrorKind::stale_buffer));
  }
}

TEST_P(Managed, TheDriverHearsOfHintsAndANewBufferHasNone) {
  const Device device = open({.spares = 0, .managed_limit = limit});
  const View neighbour = device.managed<float>(1);
  {
    const View x = device.managed<float>(1000);
    EXPECT_EQ(device.residence(x).get().advice, Advice());
    for (const Location where : {Location::host, Location::device}) {
      const Advice advice{where == Location::host, where, where == Location::device};
      device.submit(Advise{x, advice});
      device.submit(Prefetch{x, where});
      const Residence residence = device.residence(x).get();
      EXPECT_EQ(residence.advice, on_gpu() ? advice : Advice());
      EXPECT_EQ(residence.last_prefetch == where, on_gpu());
    }
    EXPECT_EQ(device.residence(neighbour).get().advice, Advice());
    EXPECT_EQ(device.load().managed.in_use, 128 << 10);
  }
  EXPECT_EQ(device.residence(device.managed<float>(1000)).get().advice, Advice());
  EXPECT_EQ(device.load().managed.peak_in_use, 128 << 10);
}

TEST_P(Managed, InProcessTheHostReadsAndWritesItInPlace) {
  const Device device = open({.isolation = Isolation::in_process, .managed_limit = limit});
  const Buffer<float> x = device.managed<float>(4);
  std::ranges::fill(device.on_host(x), 3);
  device.submit(job_of(delay_on(device, x), blas::Scal{x.subrange(1, 2), 2}));
  EXPECT_THAT(device.on_host(x.subrange(2, 2)), ElementsAre(6, 3));
}

TEST_P(Managed, AHintThatFailsSpoilsNothing) {
  const Device device = open({.spares = 0, .managed_limit = limit});
  const View x = device.managed<float>(1);
  EXPECT_TRUE(fails(device.submit(Prefetch{x}, {.deadline = 0s}), ErrorKind::deadline_exceeded));
  EXPECT_THAT(device.download<float>(x).get(), ElementsAre(0));

  const Buffer<float> plain = device.alloc<float>(1);
  EXPECT_REFUSED(shared().managed<float>(1), "managed_limit");
  EXPECT_REFUSED(device.submit(Prefetch{plain}), "not in managed memory");
  EXPECT_REFUSED(device.residence(plain), "not in managed memory");
  EXPECT_REFUSED(device.record(job_of(Advise{x})).rebind(x, plain), "not in managed memory");
  EXPECT_REFUSED(device.on_host(device.managed<float>(1)), "in_process");
  EXPECT_TRUE(throws([&] { device.managed<std::uint8_t>(limit); }, ErrorKind::out_of_memory,
                     {"managed", "8 MiB"}));
}

}  // namespace
}  // namespace outlive::test
