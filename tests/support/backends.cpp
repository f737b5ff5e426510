#include "support/backends.hpp"

#include <csignal>
#include <cstdlib>
#include <map>
#include <thread>

namespace outlive::test {
namespace {

std::map<std::string, Device>& shared_devices() {
  static std::map<std::string, Device> opened;
  return opened;
}

bool is_set(const char* name) { return environment_variable(name) == "1"; }

}  // namespace

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

void OnEachBackend::SetUp() {
  if (!on_gpu() || devices().front().backend == Backend::cuda) return;

  const std::string reason = manifest().front().reason;
  ASSERT_FALSE(is_set("OUTLIVE_REQUIRE_GPU")) << "no GPU: " << reason;
  GTEST_SKIP() << "no GPU: " << reason;
}

Device OnEachBackend::open(DeviceOptions options) {
  if (is_set("OUTLIVE_CAPTURE_ALL")) options.auto_graphs = {.after = 1, .least_commands = 1};
  if (is_set("OUTLIVE_IN_PROCESS")) options.isolation = Isolation::in_process;
  return Device::open(GetParam(), std::move(options));
}

const Device& OnEachBackend::shared() {
  auto& opened = shared_devices();
  if (!opened.contains(GetParam())) opened.emplace(GetParam(), open({.spares = 0}));
  return opened.at(GetParam());
}

jit::Launch delay(const Device& device, std::chrono::milliseconds duration) {
  return {.kernel = kernel(device, "delay"), .arguments = {duration / 1us, nullptr}};
}

jit::Launch delay_on(const Device& device, const View& touched,
                     std::chrono::milliseconds duration) {
  return {.kernel = kernel(device, "delay"), .arguments = {duration / 1us, touched}};
}

jit::Launch null_store(const Device& device) {
  return {.kernel = kernel(device, "store"), .arguments = {nullptr, 1.0F}};
}

jit::Launch scribble(const Device& device, const View& own, std::chrono::microseconds duration) {
  return {.kernel = kernel(device, "scribble"),
          .arguments = {jit::out(own), 0, 16 << 10, duration.count(), nullptr}};
}

jit::Launch overrun(const Device& device, const View& own) {
  return {.kernel = kernel(device, "overrun"), .arguments = {jit::out(own), nullptr}};
}

std::int64_t address_of(const Device& device, const View& view) {
  const Buffer<std::int64_t> address = device.alloc<std::int64_t>(1);
  device.submit(jit::Launch{.kernel = kernel(device, "address_of"), .arguments = {view, address}});
  return device.download(address).get()[0];
}

jit::Launch trusted(jit::Launch launch) {
  launch.trusted = true;
  return launch;
}

jit::Launch stall(const Device& device) { return delay(device, 4s); }

View sealed_weights(const Device& device) {
  return device.upload(std::vector<float>{1, 2, 3, 4}, sealed).view({2, 2});
}

Request::Request(const Device& device, const View& weights, float value)
    : expected{value + 3, 2 * value + 4} {
  const View x = device.alloc(DType::f32, {1, 2});
  const View y = device.alloc(DType::f32, {1, 2});
  job.upload(x, std::vector<float>{value, 1});
  job.add(blas::Gemm{.a = x, .b = weights, .c = y});
  answer = job.download<float>(y);
}

std::vector<std::complex<double>> values_of(const Device& device, const View& view) {
  const View wide = device.alloc(DType::complex128, view.shape());
  device.submit(Cast{view, wide});
  return device.download<std::complex<double>>(wide).get();
}

bool serves(const Device& device) {
  return device.download(device.upload(std::array{7})).get()[0] == 7;
}

bool eventually(const std::function<bool()>& condition) {
  const auto limit = std::chrono::steady_clock::now() + 30s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > limit) return false;
    std::this_thread::sleep_for(500us);
  }
  return true;
}

void await_spares(const Device& device, int spares) {
  device.synchronize().get();
  ASSERT_TRUE(eventually([&] { return device.health().warm_spares == spares; }));
}

void kill_worker(const Device& device) {
  Health health;
  ASSERT_TRUE(eventually([&] { return (health = device.health()).worker_pid > 0; }));
  ASSERT_EQ(::kill(health.worker_pid, SIGKILL), 0);
  ASSERT_TRUE(eventually([&] { return device.health().generation > health.generation; }));
}

}  // namespace outlive::test
