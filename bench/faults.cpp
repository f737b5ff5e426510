// What a fault costs, beside what it costs without Outlive: a new process.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <thread>

#include <outlive/outlive.hpp>

#include "row.hpp"

namespace bench {
namespace {

namespace ol = outlive;
using namespace std::chrono_literals;

constexpr int batch = 16;
constexpr int width = 1024;
constexpr int jobs_in_flight = 32;

// From the start of the process until it prints its first product.
Seconds pytorch_start(const std::string& script) {
  std::array<int, 2> ends{};
  require(::pipe(ends.data()) == 0, "a pipe");
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  std::string program = "python3";
  std::string path = script;
  const std::array<char*, 3> arguments{program.data(), path.data(), nullptr};
  pid_t child = 0;
  const auto start = Clock::now();
  const bool started =
      ::posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ) == 0;
  ::close(ends[1]);
  char answer = 0;
  const bool answered = ::read(ends[0], &answer, 1) == 1;
  const Seconds elapsed = Clock::now() - start;
  if (started) ::waitpid(child, nullptr, 0);
  ::close(ends[0]);
  ::posix_spawn_file_actions_destroy(&actions);
  if (!answered)
    throw std::runtime_error("the baseline of the fault rows needs python3 with PyTorch");
  return elapsed;
}

// A device with default options and 8 GiB of sealed weights.
class Service {
 public:
  Service() {
    const std::vector<float> layer = random_floats(64 << 20, 4);
    for (int i = 0; i < 32; ++i) weights_.push_back(gpu_.upload(layer, ol::sealed));
    for (int i = 0; i < jobs_in_flight; ++i) {
      scratch_.emplace_back(gpu_.alloc(ol::DType::f32, {batch, width}),
                            gpu_.alloc(ol::DType::f32, {batch, width}));
    }
    for (std::size_t i = 0; i < expected_.size(); ++i) {
      for (std::size_t k = 0; k < width; ++k) {
        expected_[i] += double{input_[i / width * width + k]} * layer[k * width + i % width];
      }
    }
    check(request(0).get());
  }

  Seconds failover() {
    rest();
    const auto start = Clock::now();
    await(fault());
    const auto answer = request(jobs_in_flight - 1);
    answer.wait();
    const Seconds elapsed = Clock::now() - start;
    after_report_.emplace_back(Clock::now() - gpu_.health().last_error_time);
    check(answer.get());
    return elapsed;
  }

  Seconds bystander() {
    rest();
    std::vector<ol::Future<std::vector<float>>> answers;
    std::vector<ol::Future<Seconds>> delays;
    ol::Future<void> bad;
    for (int i = 0; i < jobs_in_flight; ++i) {
      if (i == jobs_in_flight / 4) bad = fault();
      const auto start = Clock::now();
      delays.push_back(answers.emplace_back(request(i)).then([start](const auto&) -> Seconds {
        return Clock::now() - start;
      }));
    }
    await(bad);
    const Seconds longest = std::ranges::max(ol::when_all(delays).get());
    for (const auto& answer : answers) check(answer.get());
    return longest;
  }

  Seconds storm() {
    constexpr int faults = 20;
    rest();
    return time_of([&] {
             for (int i = 0; i < faults; ++i) await(fault());
             check(request(0).get());
           }) /
           faults;
  }

  // Of each failover, the part that is not the driver's.
  const Samples& after_report() const { return after_report_; }

 private:
  // Faults come a second apart, whether or not the spares are back by then.
  void rest() {
    std::this_thread::sleep_until(last_fault_ + 1s);
    last_fault_ = Clock::now();
  }

  ol::Future<void> fault() const {
    return gpu_.submit(ol::jit::Launch{.kernel = crash_, .arguments = {nullptr}});
  }

  static void await(const ol::Future<void>& bad) {
    require(bad.result().error().kind() == ol::ErrorKind::fault, "the faulting job");
  }

  ol::Future<std::vector<float>> request(std::size_t index) const {
    const auto& [x, y] = scratch_[index];
    ol::Job job;
    job.upload(x, input_);
    job.add(ol::blas::Gemm{.a = x, .b = weights_[index].view({width, width}), .c = y});
    auto answer = job.download<float>(y);
    gpu_.submit(std::move(job));
    return answer;
  }

  void check(const std::vector<float>& answer) const {
    require(std::ranges::equal(answer, expected_,
                               [](double x, double y) { return std::abs(x - y) < 1e-3; }),
            "a product");
  }

  ol::Device gpu_ = ol::Device::open("cuda:0");
  ol::jit::Kernel crash_ =
      gpu_.compile({.code = "__global__ void crash(int* p) { *p = 1; }", .name = "crash"}).get();
  std::vector<float> input_ = random_floats(std::size_t{batch} * width, 5);
  std::vector<double> expected_ = std::vector<double>(input_.size());
  std::vector<ol::View> weights_;
  std::vector<std::pair<ol::View, ol::View>> scratch_;
  Clock::time_point last_fault_;
  Samples after_report_;
};

}  // namespace

void fault_rows(const Session& session) {
  struct Plan {
    const char* name;
    Seconds (Service::*measure)();
    int samples;
  };
  std::vector<Plan> plans{{"failover", &Service::failover, 7},
                          {"bystander", &Service::bystander, 5},
                          {"fault_storm", &Service::storm, 1}};
  std::erase_if(plans, [&](const Plan& plan) { return !session.wants("runtime", plan.name); });
  if (plans.empty()) return;

  Service service;
  pytorch_start(session.pytorch_script);  // Brings its files into the page cache.
  for (const Plan& plan : plans) {
    Row row{plan.name, "ms", "a new PyTorch process, to its first product"};
    row.baseline.push_back(pytorch_start(session.pytorch_script));
    for (int i = 0; i < plan.samples; ++i) row.ours.push_back((service.*plan.measure)());
    if (plan.measure == &Service::failover)
      row.figures["after_report"] = row.in_unit(median_of(service.after_report()));
    session.print(row);
  }
}

}  // namespace bench
