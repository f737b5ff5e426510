#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include <outlive/outlive.hpp>

namespace outlive::test {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

// Empty if it is not set.
std::string environment_variable(const char* name);

// A test that runs on each backend. Without a GPU its CUDA instance is skipped, or fails under
// OUTLIVE_REQUIRE_GPU=1.
class OnEachBackend : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;

  static bool on_gpu() { return std::string_view(GetParam()) != "cpu"; }

  // Tests that lose no worker share it, and it has no spares, since a GPU takes a while to open.
  static const Device& shared();

  // Under OUTLIVE_CAPTURE_ALL=1 each job becomes a graph at once, so the suite tests capturing too.
  // OUTLIVE_IN_PROCESS=1 is for a tool that watches one process, and tests that lose no worker.
  static Device open(DeviceOptions options = {});
};

#define OUTLIVE_ON_EACH_BACKEND(Suite)                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "cuda"), \
                           [](const auto& each) { return std::string(each.param); })

Job job_of(const Command auto&... commands) {
  Job job;
  (job.add(commands), ...);
  return job;
}

// One of the kernels in kernels.cpp, loaded in the serving worker.
jit::Kernel kernel(const Device& device, const std::string& name);

// Spins for `duration`, and counts as writing `touched`.
jit::Launch delay(const Device& device, std::chrono::milliseconds duration = 50ms);
jit::Launch delay_on(const Device& device, const View& touched,
                     std::chrono::milliseconds duration = 50ms);

jit::Launch null_store(const Device& device);

// Stores 666 into the first 64 KiB of the granule that holds `own`, where other small buffers lie,
// for `duration`. Then it stores through a null pointer.
jit::Launch scribble(const Device& device, const View& own, std::chrono::microseconds duration);

// Stores 666 from `own` on, far past its end, and faults.
jit::Launch overrun(const Device& device, const View& own);

// Where every worker has the view's first element.
std::int64_t address_of(const Device& device, const View& view);

jit::Launch trusted(jit::Launch launch);

// Keeps a job running for as long as a test needs: until the worker ends, or for 4 s.
jit::Launch stall(const Device& device);

// Uploads [value, 1], multiplies by `weights` and downloads. Replayable if `weights` are sealed.
struct Request {
  Request(const Device& device, const View& weights, float value);

  Job job;
  Future<std::vector<float>> answer;
  std::vector<float> expected;  // For the weights below.
};
View sealed_weights(const Device& device);

// The elements of a view of any dtype, exactly.
std::vector<std::complex<double>> values_of(const Device& device, const View& view);

// Whether a small upload and download give the right value. It throws if they fail.
bool serves(const Device& device);

// Polls, for a long time at most. The limit only keeps a failing test from hanging.
bool eventually(const std::function<bool()>& condition);

// Waits until all work has ended and the default number of spares, or `spares`, is warm.
void await_spares(const Device& device, int spares = DeviceOptions().spares);

// Kills the serving worker, and waits until the device has noticed.
void kill_worker(const Device& device);

}  // namespace outlive::test
