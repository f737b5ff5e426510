#include "cli/drill.hpp"

#include <algorithm>
#include <deque>
#include <random>
#include <thread>

#include <outlive/outlive.hpp>

namespace outlive::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int batch = 4;
constexpr int width = 128;
constexpr int window = 32;  // Requests in flight.

constexpr const char* bad_kernels = R"(
#ifdef __CUDA_ARCH__
__device__ long long nanoseconds() {
  long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}
#else
#include <time.h>
long long nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}
#endif

__global__ void store(float* target) { *target = 1000; }

__global__ void overstay() {
  for (const long long start = nanoseconds(); nanoseconds() - start < 3000000000LL;) {}
}
)";

class Drill {
 public:
  explicit Drill(const DrillOptions& options)
      : device_(Device::open(
            options.device,
            {.libraries = {Library::blas},
             .journal = options.journal ? create_journal(*options.journal) : nullptr})),
        records_(options.journal.has_value()),
        host_weights_(draw(width * width)),
        weights_(device_.upload(host_weights_, sealed)),
        store_(device_.compile({.code = bad_kernels, .name = "store"}).get()),
        overstay_(device_.compile({.code = bad_kernels, .name = "overstay"}).get()) {}

  DrillReport run(int requests, int faults) {
    report_.device = device_.info().name;
    report_.requests = requests;
    int sent = 0;
    const auto send_until = [&](std::int64_t count) {
      for (; sent < std::min<std::int64_t>(count, requests); ++sent) {
        if (pending_.size() == window) settle_oldest();
        pending_.push_back(send_request());
      }
    };
    for (int fault = 0; fault < faults; ++fault) {
      const std::int64_t position =
          std::int64_t{requests} * (fault + 1) / (faults + std::int64_t{1});
      send_until(position - window / 2);
      await_spares();
      // The faulting job has requests in flight before it and behind it.
      send_until(position);
      const auto [bad, expected] = send_fault(fault);
      send_until(position + window / 2);
      judge_fault(bad.result(), expected);
    }
    send_until(requests);
    while (!pending_.empty()) settle_oldest();

    if (records_) device_.flush_journal();
    report_.generation = device_.health().generation;
    std::ranges::sort(failovers_ms_);
    if (!failovers_ms_.empty()) report_.failover_ms = failovers_ms_[failovers_ms_.size() / 2];
    return report_;
  }

 private:
  struct Request {
    std::vector<float> input;
    Future<std::vector<float>> answer;
  };

  // Small integers, so that every sum is exact in any order and a check needs no tolerance.
  std::vector<float> draw(int count) {
    std::vector<float> values(static_cast<std::size_t>(count));
    for (float& value : values) value = static_cast<float>(random_() % 17) - 8;
    return values;
  }

  Request send_request() {
    Request request{draw(batch * width), {}};
    const View x = device_.alloc(DType::f32, {batch, width});
    const View y = device_.alloc(DType::f32, {batch, width});
    Job job;
    job.upload(x, request.input);
    job.add(blas::Gemm{.a = x, .b = weights_.view({width, width}), .c = y});
    request.answer = job.download<float>(y);
    device_.submit(std::move(job));
    return request;
  }

  bool is_right(const Request& request) const {
    std::vector<float> expected(request.input.size());
    for (std::size_t i = 0; i < expected.size(); ++i) {
      for (std::size_t k = 0; k < width; ++k) {
        expected[i] += request.input[i / width * width + k] * host_weights_[k * width + i % width];
      }
    }
    return request.answer.get() == expected;
  }

  void settle_oldest() {
    const Request request = std::move(pending_.front());
    pending_.pop_front();
    try {
      const bool right = is_right(request);
      ++(right ? report_.right : report_.wrong);
      if (!right) note("a request got a wrong answer");
    } catch (const Error& error) {
      ++report_.lost;
      note(std::string("a request was lost: ") + error.what());
    }
  }

  // Faults in quick succession would measure how long a cold worker takes to start.
  void await_spares() const {
    const auto limit = Clock::now() + 30s;
    while (device_.health().warm_spares < DeviceOptions().spares && Clock::now() < limit &&
           device_.health().state != DeviceState::failed) {
      std::this_thread::sleep_for(1ms);
    }
  }

  std::pair<Future<void>, ErrorKind> send_fault(int index) const {
    if (index % 3 == 2) {
      return {device_.submit(jit::Launch{.kernel = overstay_}, {.run_limit = 100ms}),
              ErrorKind::timeout};
    }
    const jit::Argument target = index % 3 == 0 ? jit::Argument(nullptr) : jit::Argument(weights_);
    return {device_.submit(jit::Launch{.kernel = store_, .arguments = {target}}), ErrorKind::fault};
  }

  void judge_fault(const Result<void>& outcome, ErrorKind expected) {
    if (outcome || outcome.error().kind() != expected) {
      return note("a faulting job " +
                  (outcome ? "succeeded" : "got: " + std::string(outcome.error().what())));
    }
    ++report_.faults;
    const auto lost_at = device_.health().last_error_time;
    const Request probe = send_request();
    probe.answer.wait();
    failovers_ms_.push_back(
        std::chrono::duration<double, std::milli>(Clock::now() - lost_at).count());
    if (!probe.answer.result() || !is_right(probe)) note("the first product after a fault failed");
  }

  void note(const std::string& problem) {
    if (report_.first_problem.empty()) report_.first_problem = problem;
  }

  std::mt19937 random_{1};
  Device device_;
  bool records_;
  std::vector<float> host_weights_;
  Buffer<float> weights_;
  jit::Kernel store_;
  jit::Kernel overstay_;
  std::deque<Request> pending_;
  std::vector<double> failovers_ms_;
  DrillReport report_;
};

}  // namespace

DrillReport run_drill(const DrillOptions& options) {
  return Drill(options).run(options.requests, options.faults);
}

}  // namespace outlive::cli
