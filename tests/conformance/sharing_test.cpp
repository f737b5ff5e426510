// Memory that another process or another Device can reach.

#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <numeric>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;
using Floats = std::vector<float>;

class Sharing : public OnEachBackend {
 public:
  Sharing() { ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()); }
  ~Sharing() override { std::ranges::for_each(ends, ::close); }

  std::array<int, 2> ends{};
};
OUTLIVE_ON_EACH_BACKEND(Sharing);

TEST_P(Sharing, AnotherProcessReadsAndWritesTheSameMemory) {
  const Device& device = shared();
  const View target = device.alloc(DType::f32, {5}, shareable);
  {
    const View source = device.upload(Floats{0, 0, 0, 0});
    device.submit(delay_on(device, source));
    device.upload(source, Floats{1, 2, 3, 4});
    device.send(device.seal(source, shareable).view({2, 2}).transpose(), ends[0]);
  }
  device.send(target.view({2, 2}, {2, 1}, 1), ends[0]);
  device.trim();

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  std::string program = built("bin/outlive-test-peer");
  std::string name = GetParam();
  const std::array<char*, 3> arguments{program.data(), name.data(), nullptr};
  pid_t peer = 0;
  ASSERT_EQ(::posix_spawn(&peer, program.c_str(), &actions, nullptr, arguments.data(), environ), 0);
  ::posix_spawn_file_actions_destroy(&actions);
  int status = -1;
  ::waitpid(peer, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(device.download<float>(target).get(), ElementsAre(0, 1, 3, 2, 4));
}

TEST_P(Sharing, AMappingFollowsTheWorkSoFarAndKeepsItsBuffer) {
  if (on_gpu()) GTEST_SKIP() << "the Python tests read a GPU's mapping, with other frameworks";
  const Device device = open();
  const View first_in_slab = device.alloc(DType::f32, {1});
  std::shared_ptr<void> address;
  {
    const View view = device.alloc(DType::f32, {4}, uninitialized);
    device.submit(delay_on(device, view));
    device.upload(view, Floats{1, 2, 3, 4});
    address = device.map(view.slice(0, 1, 4));
  }
  device.submit(Fill{device.alloc(DType::f32, {4}), 9}).get();
  device.close();
  EXPECT_THAT(std::span(static_cast<const float*>(address.get()), 3), ElementsAre(2, 3, 4));
}

TEST_P(Sharing, WaitingForAViewFailsAsReadingItWould) {
  const Device device = open();
  const View ordinary = device.upload(Floats{1, 2});
  const View kept = device.upload(Floats{1, 2}, sealed);
  device.synchronize(ordinary.broadcast({3, 2})).get();
  device.synchronize().get();
  kill_worker(device);
  EXPECT_TRUE(fails(device.synchronize(ordinary), ErrorKind::stale_buffer));
  EXPECT_TRUE(throws([&] { device.map(ordinary); }, ErrorKind::stale_buffer));
  EXPECT_TRUE(device.synchronize(kept).result());
}

TEST_P(Sharing, AForkedChildIsRefusedAndHarmsNothing) {
  const Device device = open();
  std::optional<View> view = device.seal(device.upload(Floats{1, 2}), shareable);
  const Future<void> slow = device.submit(delay(device, 200ms));
  const pid_t child = ::fork();
  if (child == 0) {
    const auto refused = [](const auto& use) { return throws(use, ErrorKind::closed, {"forked"}); };
    const bool clear = refused([&] { device.alloc<float>(1); }) &&
                       refused([&] { Job().download<float>(*view); }) &&
                       (slow.ready() || refused([&] { slow.wait(); }));
    view.reset();
    device.close();
    ::_exit(clear ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(device.download<float>(*view).get(), ElementsAre(1, 2));
  EXPECT_EQ(device.health().generation, 0);
}

TEST_P(Sharing, SealedMemoryOutlivesItsMakerAndTheReceiversFaults) {
  const Device device = open();
  const std::int64_t reserved = device.load().memory.reserved;
  {
    const Device maker = open({.spares = 0});
    maker.send(maker.seal(maker.upload(Floats{7}), shareable), ends[0]);
  }
  {
    const View weights = device.receive(ends[1]);
    const jit::Launch store{.kernel = kernel(device, "store"), .arguments = {weights, 1.0F}};
    EXPECT_TRUE(fails(device.submit(store), ErrorKind::fault));
    EXPECT_THAT(device.download<float>(weights).get(), ElementsAre(7));
    EXPECT_REFUSED(device.send(weights, ends[0]), "not shareable");
  }
  EXPECT_TRUE(eventually([&] { return device.load().memory.reserved == reserved; }));
}

TEST_P(Sharing, MistakesAreNamed) {
  const Device& device = shared();
  const View view = device.alloc(DType::f32, {1, 1}, shareable);
  EXPECT_REFUSED(device.send(device.alloc<float>(1), ends[0]), "not shareable");
  EXPECT_REFUSED(device.send(view, -1), "not a Unix socket");
  if (on_gpu()) {
    device.send(view, ends[0]);
    EXPECT_TRUE(
        throws([&] { Device::open("cpu").receive(ends[1]); }, ErrorKind::unsupported, {"no link"}));
  }
  const std::string junk(1000, 'x');
  ASSERT_EQ(::write(ends[0], junk.data(), junk.size()), junk.size());
  EXPECT_TRUE(
      throws([&] { device.receive(ends[1]); }, ErrorKind::invalid_data, {"not from Device::send"}));
  ::shutdown(ends[0], SHUT_RDWR);
  EXPECT_TRUE(throws([&] { device.receive(ends[0]); }, ErrorKind::unavailable, {"closed"}));

  device.submit(solver::Cholesky{device.alloc(DType::f32, {1, 1}), view});
  EXPECT_TRUE(throws([&] { device.send(view, ends[1]); }, ErrorKind::numerical));
}

TEST_P(Sharing, ALargeTransferBetweenLinkedDevicesAvoidsTheHostIfThereIsRoom) {
  constexpr std::int64_t side = 2048;
  std::vector<int> values(side * side);
  std::iota(values.begin(), values.end(), 0);
  const Device& origin = shared();
  for (const bool has_room : {true, false}) {
    const Device target = open({.spares = 0, .memory_limit = (has_room ? 64 : 24) << 20});
    ASSERT_TRUE(peer_link(target.info(), origin.info()).access);
    const View from = origin.alloc(DType::i32, {side, side});
    const View to = target.alloc(DType::i32, {side, side});
    origin.upload(from, values);
    origin.submit(delay_on(origin, from));
    target.transfer(from.transpose(), to.transpose());
    origin.submit(Fill{from, -1});
    EXPECT_EQ(target.download<int>(to).get(), values);
    EXPECT_EQ(target.load().bytes_uploaded, has_room ? 0 : 4 * values.size());

    jit::Launch refused = delay_on(origin, from);
    refused.shared_bytes = 1 << 30;
    origin.submit(refused);
    EXPECT_TRUE(fails(target.transfer(from, to), ErrorKind::library_error, {"shared memory"}));
  }
  EXPECT_EQ(peer_link(origin.info(), devices().back()).access, !on_gpu());
}

}  // namespace
}  // namespace outlive::test
