// Jobs that hang, and workers that are stopped, signalled or forked around.

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <fstream>
#include <future>
#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Liveness : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Liveness);

// A forked child that does nothing until this is destroyed.
class Sleeper {
 public:
  Sleeper() : pid_(::fork()) {
    if (pid_ != 0) return;
    std::this_thread::sleep_for(2min);
    ::_exit(0);
  }
  Sleeper(const Sleeper&) = delete;
  Sleeper& operator=(const Sleeper&) = delete;
  ~Sleeper() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  int pid() const { return pid_; }

  // What its descriptors lead to.
  std::vector<std::string> files() const {
    std::vector<std::string> targets;
    std::error_code closed_meanwhile;
    for (const auto& entry :
         std::filesystem::directory_iterator("/proc/" + std::to_string(pid_) + "/fd"))
      targets.push_back(std::filesystem::read_symlink(entry, closed_meanwhile));
    return targets;
  }

 private:
  int pid_;
};

TEST_P(Liveness, AKernelThatHangsStallsTheDeviceUntilARestart) {
  const Device device = open({.libraries = {Library::blas}, .supervision = {.stall_after = 300ms}});
  const View weights = sealed_weights(device);
  Job hanging = job_of(stall(device));
  hanging.label("the \"slow\"\none");
  std::vector<Request> requests;
  requests.reserve(400);
  for (int i = 0; i < 400; ++i) requests.emplace_back(device, weights, i);
  device.submit(Request(device, weights, 0).job).get();
  await_spares(device);
  EXPECT_EQ(device.health().oldest_job_age, 0ns);
  EXPECT_THAT(metrics({device}), Not(HasSubstr("stalled_job_info")));

  std::promise<Health> told;
  const Subscription watching = device.watch([&](const Health& health) {
    if (health.state == DeviceState::stalled && health.oldest_job_label.starts_with("the"))
      told.set_value(health);
  });
  const Future<void> hang = device.submit(std::move(hanging));
  for (Request& request : requests) device.submit(std::move(request.job));
  for (const Health& health : {told.get_future().get(), device.health()}) {
    EXPECT_EQ(health.state, DeviceState::stalled);
    EXPECT_GE(health.oldest_job_age, 300ms);
    EXPECT_EQ(health.oldest_job_label, "the \"slow\"\none");
  }
  const std::string label = "{device=\"" + device.info().name + '"';
  EXPECT_THAT(metrics({device}),
              testing::AllOf(HasSubstr("outlive_stalled" + label + "} 1"),
                             HasSubstr("outlive_ready" + label + "} 0"),
                             HasSubstr(label + R"(,label="the \"slow\"\none"} 1)")));

  device.restart();
  EXPECT_EQ(device.health().generation, 1);
  EXPECT_TRUE(fails(hang, ErrorKind::timeout, {"restarted", "delay"}));
  for (const Request& request : requests) EXPECT_EQ(request.answer.get(), request.expected);
}

TEST_P(Liveness, AStallEndsWithItsJobAndABusyQueueIsNone) {
  const Device device = open({.spares = 0, .supervision = {.stall_after = 500ms}});
  const Buffer<int> x = device.alloc<int>(1);
  const Future<void> slow = device.submit(delay(device, 1s));
  EXPECT_TRUE(eventually([&] { return device.health().state == DeviceState::stalled; }));
  slow.get();
  EXPECT_EQ(device.health().state, DeviceState::ready);

  const jit::Launch link = delay_on(device, x, 10ms);
  std::vector<Future<void>> chain(80);
  for (Future<void>& each : chain) each = device.submit(link);
  while (!chain.back().wait_for(10ms)) ASSERT_EQ(device.health().state, DeviceState::ready);
}

TEST_P(Liveness, ARestartBlamesNoJobThatEndsAndDrawsOnNoBudget) {
  const Device device = open({.supervision = {.max_restarts = 0}});
  const Buffer<int> weights = device.upload(std::array{1}, sealed);
  const jit::Launch brief = delay(device, 1ms);
  await_spares(device);
  const Future<void> done = device.submit(brief);
  device.restart();
  EXPECT_TRUE(done.result().ok());
  EXPECT_EQ(device.health().generation, 1);
  EXPECT_THAT(device.download(weights).get(), ElementsAre(1));
  EXPECT_TRUE(serves(device));
  device.close();
  EXPECT_TRUE(throws([&] { device.restart(); }, ErrorKind::closed));
  EXPECT_TRUE(throws([] { Device::open("cpu", {.isolation = Isolation::in_process}).restart(); },
                     ErrorKind::unsupported));
}

TEST_P(Liveness, TheShorterOfTheDevicesRunLimitAndTheJobsApplies) {
  const Device device = open({.run_limit = 500ms});
  const jit::Launch hang = stall(device);
  EXPECT_TRUE(fails(device.submit(hang), ErrorKind::timeout, {"500 ms"}));
  EXPECT_TRUE(fails(device.submit(hang, {.run_limit = 1h}), ErrorKind::timeout, {"500 ms"}));
  EXPECT_TRUE(fails(device.submit(hang, {.run_limit = 20ms}), ErrorKind::timeout, {"20 ms"}));
  EXPECT_REFUSED(open({.run_limit = 0ms}), "run_limit");
}

TEST_P(Liveness, AStoppedWorkerIsReplacedAndItsJobIsRight) {
  const Device device = open({.libraries = {Library::blas}});
  const View weights = sealed_weights(device);
  device.submit(Request(device, weights, 0).job).get();
  Request request(device, weights, 1);
  await_spares(device);
  freeze(device.health().worker_pid);
  device.submit(std::move(request.job), {.run_limit = 200ms});
  EXPECT_EQ(request.answer.get(), request.expected);
  EXPECT_TRUE(is(device.health().last_error.value(), ErrorKind::device_lost, {"no sign of life"}));
}

TEST_P(Liveness, AStoppedSpareIsReplacedBeforeItIsNeeded) {
  const std::vector<int> others = children_of(::getpid());
  const Device device = open({.spares = 1, .supervision = {.heartbeat_timeout = 1s}});
  await_spares(device, 1);
  for (const int child : children_of(::getpid())) {
    if (child == device.health().worker_pid || std::ranges::count(others, child) > 0) continue;
    freeze(child);
    EXPECT_TRUE(eventually([&] { return !is_running(child); }));
  }
  await_spares(device, 1);
  EXPECT_EQ(device.health().generation, 0);
}

TEST_P(Liveness, WorkersIgnoreWhatIsSentToAWholeService) {
  const std::vector<int> others = children_of(::getpid());
  const Device device = open();
  const Buffer<int> x = device.upload(std::array{3});
  // The spares may still be starting.
  const auto signal_all = [&] {
    for (const int child : children_of(::getpid())) {
      if (std::ranges::count(others, child) > 0) continue;
      for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2}) ::kill(child, signal);
    }
  };
  signal_all();
  await_spares(device);
  const std::vector<int> workers = children_of(::getpid());
  signal_all();
  device.submit(delay_on(device, x));
  EXPECT_THAT(device.download(x).get(), ElementsAre(3));
  EXPECT_EQ(children_of(::getpid()), workers);
}

TEST_P(Liveness, ChildrenThatAreForkedWhileASpareStartsHideNoDeath) {
  const Device device =
      open({.spares = 1, .supervision = {.max_restarts = 10, .heartbeat_timeout = 1h}});
  await_spares(device, 1);
  kill_worker(device);
  std::deque<Sleeper> children;
  for (; children.size() < 8; std::this_thread::sleep_for(1ms)) children.emplace_back();
  await_spares(device, 1);
  for (int i = 0; i < 2; ++i) kill_worker(device);
  EXPECT_TRUE(serves(device));
}

TEST_P(Liveness, AChildThatAKernelForkedHidesNoDeathAndEndsWithItsWorker) {
  if (on_gpu()) GTEST_SKIP() << "only a CPU kernel can fork";
  const Device device = open({.supervision = {.heartbeat_timeout = 1h}});
  // By the system call, which runs no fork handler.
  const char* code = R"(#include <sys/syscall.h>
    #include <signal.h>
    #include <unistd.h>
    void k() { if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) { sleep(60); _exit(0); } })";
  device.submit(jit::Launch{.kernel = device.compile({.code = code, .name = "k"}).get()}).get();
  const std::vector<int> orphans = children_of(device.health().worker_pid);
  ASSERT_EQ(orphans.size(), 1);
  kill_worker(device);
  EXPECT_TRUE(serves(device));
  EXPECT_TRUE(eventually([&] { return !is_running(orphans[0]); }));
}

TEST_P(Liveness, AForkedChildHoldsNoMemoryOfTheDevice) {
  const Device device = open({.spares = 0});
  const Sleeper before;
  constexpr std::int64_t size = std::int64_t{4} << 30;
  View memory = device.alloc(DType::u8, {size}, uninitialized);
  device.submit(Fill{memory.slice(0, 0, 1), 1}).get();
  const Sleeper child;
  EXPECT_TRUE(eventually([&] { return child.files() == before.files(); }));
  EXPECT_THAT(child.files(), testing::Each(Not(HasSubstr("outlive-"))));
  std::ifstream mappings("/proc/" + std::to_string(child.pid()) + "/maps");
  for (std::string line; std::getline(mappings, line);)
    EXPECT_THAT(line, Not(HasSubstr("outlive-channel")));
  if (!on_gpu()) return;

  std::int64_t held = 0;
  ASSERT_TRUE(eventually([&] { return std::exchange(held, device.load().free_memory) == held; }));
  memory = {};
  device.trim();
  EXPECT_TRUE(eventually([&] { return device.load().free_memory > held + size - (256 << 20); }));
}

TEST_P(Liveness, DroppingAKernelWaitsForNoRunningOne) {
  const Device device = open({.spares = 0, .close_timeout = 0ms});
  jit::Kernel dropped = kernel(device, "store");
  const Buffer<float> x = device.alloc<float>(1);
  device.submit(jit::Launch{.kernel = dropped, .arguments = {x, 1.0F}}).get();
  const Future<void> running = device.submit(trusted(stall(device)));
  running.wait_for(100ms);

  dropped = {};
  const Buffer<float> in_new_slab = device.alloc<float>(8 << 20);
  EXPECT_THAT(device.download(in_new_slab.subrange(0, 1)).get(), ElementsAre(0));
  EXPECT_FALSE(running.ready());
}

}  // namespace
}  // namespace outlive::test
