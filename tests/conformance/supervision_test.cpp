#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/rigged_worker.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;

class Supervising : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Supervising);

jit::Launch refused_by_worker(const Device& device) {
  return {.kernel = kernel(device, "delay"), .arguments = {0, nullptr}, .shared_bytes = 1 << 30};
}

TEST_P(Supervising, WorkWaitsForASpareThatIsStillStarting) {
  const RiggedWorker worker(RiggedWorker::hang_while_armed);
  const Device device = open({.spares = 1});
  Request request(device, sealed_weights(device), 1);
  await_spares(device, 1);
  worker.arm();
  kill_worker(device);
  kill_worker(device);

  const Future<void> done = device.submit(std::move(request.job));
  EXPECT_TRUE(fails(device.submit(Job(), {.deadline = 100ms}), ErrorKind::deadline_exceeded));
  EXPECT_FALSE(done.ready());
  EXPECT_EQ(device.health().state, DeviceState::restarting);
  EXPECT_EQ(device.health().worker_pid, 0);
  worker.disarm();
  EXPECT_EQ(request.answer.get(), request.expected);
}

TEST_P(Supervising, ASpareThatDiesIsReplacedWithNoHarm) {
  const std::vector<int> others = children_of(::getpid());
  const Device device = open({.spares = 1});
  const Buffer<int> x = device.upload(std::array{3});
  await_spares(device, 1);
  std::vector<int> spares = children_of(::getpid());
  std::erase_if(spares, [&](int child) {
    return child == device.health().worker_pid || std::ranges::count(others, child) > 0;
  });
  ASSERT_EQ(spares.size(), 1);
  ::kill(spares[0], SIGKILL);
  EXPECT_TRUE(
      eventually([&] { return std::ranges::count(children_of(::getpid()), spares[0]) == 0; }));
  await_spares(device, 1);
  EXPECT_THAT(device.download(x).get(), ElementsAre(3));
  EXPECT_EQ(device.health().generation, 0);
}

TEST_P(Supervising, AWorkerThatCannotStartFailsTheOpenByName) {
  const auto opening = [] { open({.supervision = {.start_timeout = 200ms}}); };
  {
    const ScopedVariable missing("OUTLIVE_WORKER", "/no/such/worker");
    EXPECT_TRUE(throws(opening, ErrorKind::unavailable, {"/no/such/worker"}));
  }
  for (const auto& [prologue, words] :
       {std::pair{RiggedWorker::hang_while_armed, "within 200 ms"},
        {"exit 7", "did not start"},
        // A message of the size of a reply.
        {"head -c 416 /dev/zero | tr '\\0' x >&3; sleep 5", "no sense"}}) {
    const RiggedWorker worker(prologue);
    worker.arm();
    EXPECT_TRUE(throws(opening, ErrorKind::unavailable, {words}));
  }
}

TEST_P(Supervising, ADeciderMayResumeRestartStopOrEscalate) {
  std::atomic<Directive> answer = Directive::resume;
  std::atomic<int> heard = 0;
  const DeviceOptions options{.spares = 1,
                              .supervision = {.max_restarts = 0, .decider = [&](const Error&) {
                                                const Directive directive = answer;
                                                ++heard;
                                                return directive;
                                              }}};
  const Device device = open(options);
  device.submit(refused_by_worker(device));
  ASSERT_TRUE(eventually([&] { return heard == 1; }));
  EXPECT_TRUE(serves(device));
  EXPECT_EQ(device.health().generation, 0);

  answer = Directive::restart;
  device.submit(refused_by_worker(device));
  ASSERT_TRUE(eventually([&] { return device.health().generation == 1; }));
  EXPECT_TRUE(serves(device));

  answer = Directive::escalate;
  EXPECT_TRUE(fails(device.submit(null_store(device)), ErrorKind::fault));
  EXPECT_EQ(device.health().state, DeviceState::failed);
  EXPECT_TRUE(
      fails(device.synchronize(), ErrorKind::device_failed, {"escalated", "a kernel faulted"}));

  answer = Directive::stop;
  const Device second = open(options);
  kill_worker(second);
  EXPECT_EQ(second.health().state, DeviceState::closed);
  EXPECT_TRUE(fails(second.synchronize(), ErrorKind::closed, {"decider"}));
  EXPECT_EQ(heard, 4);
}

TEST_P(Supervising, ClosingLetsWorkFinishAndLeavesNothingBehind) {
  open({.spares = 0}).close();  // The driver keeps descriptors and threads of its own.
  const std::vector<int> children = children_of(::getpid());
  const std::int64_t descriptors = open_descriptors(::getpid());
  {
    Future<std::vector<int>> answer;
    Buffer<int> survivor;
    {
      const Device device = open();
      survivor = device.upload(std::array{5});
      device.submit(delay_on(device, survivor));
      answer = device.download(survivor);
    }
    EXPECT_TRUE(answer.ready());
    EXPECT_THAT(answer.then([](std::vector<int> values) { return values; }).get(), ElementsAre(5));
    EXPECT_EQ(children_of(::getpid()), children);
  }
  EXPECT_EQ(open_descriptors(::getpid()), descriptors);
}

TEST_P(Supervising, ClosingIsBoundedThoughAKernelRunsOn) {
  const Device device = open({.spares = 0, .close_timeout = 100ms});
  const int worker = device.health().worker_pid;
  const Future<void> running = device.submit(stall(device));
  device.close();
  EXPECT_TRUE(fails(running, ErrorKind::closed));
  EXPECT_FALSE(is_running(worker));
  EXPECT_EQ(device.health().state, DeviceState::closed);
  EXPECT_TRUE(fails(device.submit(Job()), ErrorKind::closed));
  EXPECT_TRUE(
      fails(device.compile({.code = "__global__ void k() {}", .name = "k"}), ErrorKind::closed));
  device.close();
}

TEST_P(Supervising, AContinuationMayDropTheLastHandle) {
  std::optional<Device> device = open({.spares = 0});
  const int worker = device->health().worker_pid;
  const Future<void> done = device->synchronize();
  done.then([&] { device.reset(); }).get();
  EXPECT_FALSE(is_running(worker));
}

TEST_P(Supervising, WorkersOutliveTheThreadThatOpenedThem) {
  const Device device = std::async(std::launch::async, [] { return open({.spares = 0}); }).get();
  device.submit(delay(device)).get();
  EXPECT_EQ(device.health().generation, 0);
}

TEST_P(Supervising, AKilledCallerLeavesNoWorkerAndNoMemory) {
  const Device& observer = shared();
  observer.synchronize().get();
  constexpr std::int64_t held = std::int64_t{4} << 30;
  std::int64_t free_before = 0;
  ASSERT_TRUE(eventually(
      [&] { return std::exchange(free_before, observer.load().free_memory) == free_before; }));

  std::string program = built("bin/outlive-test-caller");
  std::string name = GetParam();
  const std::array<char*, 3> arguments{program.data(), name.data(), nullptr};
  pid_t caller = 0;
  ASSERT_EQ(::posix_spawn(&caller, program.c_str(), nullptr, nullptr, arguments.data(), environ),
            0);
  int status = 0;
  ASSERT_EQ(::waitpid(caller, &status, WUNTRACED), caller);
  ASSERT_TRUE(WIFSTOPPED(status));
  // Its three workers, and a forked child that lives on for a while.
  const std::vector<int> family = children_of(caller);
  EXPECT_EQ(family.size(), 4);
  if (on_gpu()) {
    EXPECT_TRUE(eventually([&] { return observer.load().free_memory < free_before - held; }));
  }

  ::kill(caller, SIGKILL);
  ::waitpid(caller, nullptr, 0);
  EXPECT_TRUE(eventually([&] { return std::ranges::count_if(family, is_running) == 1; }));
  for (const int process : family) {
    if (is_running(process)) ::kill(process, SIGKILL);
  }
  if (on_gpu()) {
    EXPECT_TRUE(eventually([&] { return observer.load().free_memory > free_before - (64 << 20); }));
  }
}

TEST_P(Supervising, InProcessRunsTheSameWorkWithNoChild) {
  const std::vector<int> children = children_of(::getpid());
  for (int round = 0; round < 2; ++round) {
    const Device device = open({.isolation = Isolation::in_process});
    Request request(device, sealed_weights(device), 2);
    request.job.add(delay(device, 1ms));
    device.submit(std::move(request.job));
    EXPECT_EQ(request.answer.get(), request.expected);
    EXPECT_EQ(device.health().worker_pid, ::getpid());
    EXPECT_EQ(children_of(::getpid()), children);
  }
}

// In a process of its own, since a fault ends CUDA for the whole process.
TEST_P(Supervising, InProcessALostWorkerEndsTheDeviceAndSaysWhy) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto lose_worker = [] {
    const Device device = open({.isolation = Isolation::in_process});
    const bool blamed = on_gpu() ? fails(device.submit(null_store(device)), ErrorKind::fault)
                                 : fails(device.submit(delay(device, 500ms), {.run_limit = 20ms}),
                                         ErrorKind::timeout);
    std::cerr << device.synchronize().result().error().what();
    device.close();
    const bool failed = device.health().state == DeviceState::failed;
    std::exit(blamed && failed ? 0 : 1);  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(lose_worker(), testing::ExitedWithCode(0), "own process cannot be replaced");
}

TEST_P(Supervising, RunningOutOfDescriptorsForAWhileCostsNoWorker) {
  const Device device = open({.spares = 0});
  device.submit(delay(device, 0ms)).get();  // Now in the memory cache, but no longer loaded.
  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{3, usual.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &none);
  const Future<void> waiting = device.submit(delay(device, 0ms));
  const bool early = waiting.wait_for(50ms);
  const bool refused =
      throws([&] { device.pinned<int>(1); }, ErrorKind::unavailable, {"open files"});
  ::setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_FALSE(early);
  EXPECT_TRUE(refused);
  EXPECT_TRUE(waiting.result().ok());
  EXPECT_EQ(device.health().generation, 0);
}

TEST(Opening, MistakesAreRefusedByName) {
  for (const char* name : {"gpu", "", "cuda:", "cuda:x", "cuda:-1", "cuda:0 ", "cpu:0"}) {
    EXPECT_REFUSED(Device::open(name), name, "is not a device", "cuda:N");
  }
  EXPECT_TRUE(throws([] { Device::open("cuda:999"); }, ErrorKind::unavailable));
  EXPECT_REFUSED(Device::open("cpu", {.spares = -1}), "spares", "-1");
  EXPECT_REFUSED(Device::open("cpu", {.queue_limit = 0}), "queue_limit");
  EXPECT_REFUSED(Device::open("cpu", {.streams = 17}), "streams", "16");
  EXPECT_EQ(Device::open("auto", {.spares = 0}).info().name, devices().front().name);
}

TEST(Opening, AMissingDriverIsNamedByTheOpenAndTheManifest) {
  if (devices().front().backend == Backend::cuda) GTEST_SKIP() << "this machine has a GPU";
  const ManifestEntry entry = manifest().front();
  EXPECT_EQ(entry.backend, Backend::cuda);
  EXPECT_THAT(entry.status,
              testing::AnyOf(LibraryStatus::platform_unsupported, LibraryStatus::not_compiled));
  EXPECT_THAT(entry.reason, testing::ContainsRegex("NVIDIA driver|CUDA toolkit"));
  EXPECT_TRUE(throws([] { Device::open("cuda:0"); }, ErrorKind::unavailable, {entry.reason}));
}

TEST(Opening, AMissingLibraryCostsOnlyTheWorkThatNeedsIt) {
  const TemporaryDirectory directory;
  std::ofstream(directory.path() / "libopenblas.so.0") << "not a library";
  const ScopedVariable path("LD_LIBRARY_PATH", directory.path());
  const ScopedVariable compiler("OUTLIVE_CXX", "no-such-compiler");
  const Device device = Device::open("cpu");
  Request request(device, sealed_weights(device), 1);
  EXPECT_TRUE(
      fails(device.submit(std::move(request.job)), ErrorKind::unavailable, {"blas", "OpenBLAS"}));
  EXPECT_TRUE(fails(device.compile({.code = "void k() {}", .name = "k"}), ErrorKind::unavailable,
                    {"no-such-compiler"}));
  EXPECT_TRUE(serves(device));
  for (const ManifestEntry& entry : device.manifest()) {
    if (entry.library > Library::blas) continue;  // No worker has tried them.
    EXPECT_EQ(entry.status == LibraryStatus::failed_to_start, entry.library == Library::blas)
        << entry.formula;
  }
  for (const Library library :
       {Library::blas, Library::blaslt, Library::dnn, Library::solver, Library::tensor}) {
    EXPECT_TRUE(throws([&] { Device::open("cpu", {.libraries = {library}}); },
                       ErrorKind::unavailable, {"OpenBLAS"}));
  }
}

}  // namespace
}  // namespace outlive::test
