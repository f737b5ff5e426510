#include <sys/socket.h>
#include <unistd.h>

#include "reader.hpp"

namespace {

#include "manual/devices/4.inc"

TEST_P(Manual, FirstSteps) {
  if (!is_first_device()) GTEST_SKIP();
  testing::internal::CaptureStdout();
#include "manual/first-steps/1.inc"
  EXPECT_THAT(testing::internal::GetCapturedStdout(),
              testing::MatchesRegex("a kernel faulted: .*\n4 6\n"));
}

TEST_P(Manual, Buffers) {
  const ol::Device& gpu = shared();
  const int m = 4;
  const int n = 2;
  const std::vector<float> weights = counting(8);
#include "manual/devices/1.inc"
  EXPECT_THAT(read(y), Each(0));
  EXPECT_TRUE(w.sealed());
  gpu.submit(ol::Copy{w, y});
  EXPECT_THAT(read(matrix), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(read(column_major), ElementsAre(0, 4, 1, 5, 2, 6, 3, 7));
  EXPECT_THAT(read(odd_rows), ElementsAre(2, 3, 6, 7));
}

TEST_P(Manual, Jobs) {
  const ol::Device& gpu = shared();
  const ol::Buffer<float> x = gpu.alloc<float>(2);
  const ol::Buffer<float> y = gpu.alloc<float>(2);
  const std::vector<float> batch{1, 1};
  const ol::blas::Gemm product{x.view({1, 2}), floats({2, 2}, {1, 2, 3, 4}), y.view({1, 2})};
#include "manual/devices/2.inc"
  EXPECT_THAT(answer.get(), ElementsAre(4, 6));
}

TEST_P(Manual, Futures) {
  const ol::Buffer<float> numbers = shared().upload(std::vector<float>{5, 6});
  const auto answer = shared().download(numbers);
  const ol::Executor executor = [](const std::function<void()>& work) { work(); };
#include "manual/devices/3.inc"
  EXPECT_EQ(first.get(), 5);
  EXPECT_TRUE(fine.get());
  EXPECT_EQ(first_element(shared(), numbers).get(), 5);
}

TEST_P(Manual, Snapshots) {
  const ol::Device& gpu = shared();
  const ol::View weights = floats({2}, {1, 2});
  const ol::View moments = floats({1}, {3});
#include "manual/faults/1.inc"
  gpu.submit(ol::Fill{weights, 0});
  saved.restore();
  EXPECT_THAT(read(weights), ElementsAre(1, 2));
}

TEST_P(Manual, ATrustedLaunch) {
  const ol::Device& gpu = shared();
  const ol::jit::Kernel server =
      gpu.compile({.code = "__global__ void serve(float* box) { *box += 1; }", .name = "serve"})
          .get();
  const ol::View mailbox = floats({1}, {1});
#include "manual/faults/2.inc"
  EXPECT_THAT(read(mailbox), ElementsAre(2));
}

TEST_P(Manual, RestartingAStalledDevice) {
  const ol::Device gpu = open({.spares = 0, .supervision = {.stall_after = 500ms}});
  const ol::jit::Launch hang = ol::test::stall(gpu);
  gpu.synchronize().get();
#include "manual/faults/3.inc"
  EXPECT_EQ(gpu.submit(hang).result().error().kind(), ol::ErrorKind::timeout);
}

TEST_P(Manual, Graphs) {
  const ol::Device& gpu = shared();
  const ol::View x = floats({1}, {5});
  const ol::View other_x = floats({1}, {7});
  const ol::View y = floats({1}, {0});
  const ol::blas::Axpy product{x, y};
#include "manual/graphs/1.inc"
  EXPECT_THAT(read(y), ElementsAre(3 * (2 * (2 * 5 + 7) + 5)));
}

TEST_P(Manual, BranchesAndLoops) {
  using ol::test::job_of;
  const ol::Device& gpu = shared();
  const ol::View x = zeros({1});
  const ol::View flag = gpu.upload(std::vector{0});
  const ol::View more = gpu.upload(std::vector{1});
  const ol::Graph a = gpu.record(job_of(ol::Fill{x, 100}));
  const ol::Graph b = gpu.record(job_of(ol::Fill{x, 3}));
  const ol::View turns = zeros({1});
  const ol::View one = floats({1}, {1});
  const ol::Job step =
      job_of(ol::blas::Axpy{one, turns}, ol::blas::Axpy{one, x, -1}, ol::Cast{x, more});
#include "manual/graphs/2.inc"
  EXPECT_THAT(read(turns), ElementsAre(3));
}

TEST_P(Manual, ManagedMemory) {
  if (!is_first_device()) GTEST_SKIP();
  const std::int64_t bytes = 16 << 20;
  const std::int64_t count = 1 << 20;
  const std::int64_t hot = 1 << 16;
#include "manual/memory/1.inc"
  EXPECT_EQ(gpu.residence(table).get().advice.read_mostly, on_gpu());
  EXPECT_THAT(read(table.subrange(0, 8), gpu), Each(0));
}

TEST_P(Manual, SharedMemory) {
  const ol::Device& gpu = shared();
  const ol::Device other = open({.spares = 0});
  const ol::View weights = floats({2}, {1, 2});
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
  const auto [socket, other_socket] = ends;
#include "manual/memory/2.inc"
  EXPECT_THAT(read(theirs, other), ElementsAre(1, 2));
  for (const int end : ends) ::close(end);
}

}  // namespace
