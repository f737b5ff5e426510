// From recording a training step to its first loss, with nothing compiled before.

#include <cmath>
#include <cstdlib>

#include "compile/models.hpp"
#include "compile/rival.hpp"

namespace bench {
namespace {

// A Device of its own, with empty caches.
ol::Device cold_device(const Suite& suite, const std::string& folder) {
  const std::filesystem::path cache = suite.scratch / folder;
  // The driver's cache also serves NVRTC.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no Device is open, so no other thread reads it.
  ::setenv("CUDA_CACHE_PATH", (cache / "driver").c_str(), 1);
  ol::Device device = ol::Device::open(suite.device, {.cache_directory = cache / "outlive"});
  await_spares(device);
  return device;
}

// Gives the loss.
double take_first_step(const ol::Device& device, Row& row) {
  const auto start = Clock::now();
  const Problem problem = Problem::of(small);
  const ol::Plan plan = ol::compile(problem.network, problem.step, device);
  const ol::State state = plan.load(problem.network.parameters());
  const auto loss = plan.run(state, problem.batch).get().front().item<double>();
  row.ours.emplace_back(Clock::now() - start);
  // Small random weights know nothing yet.
  require(std::abs(loss - std::log(static_cast<double>(small.vocabulary))) < 0.2,
          "the loss is " + std::to_string(loss));
  return loss;
}

void add_baseline(const Suite& suite, Row& row, double loss) {
  const Problem problem = Problem::of(small);
  const std::filesystem::path path = suite.scratch / "first_step";
  problem.write(path);
  const nlohmann::json report = Rival(suite, "first_step", suite.device, path).answer();
  problem.require_agreement({loss}, report.at("losses"));
  row.baseline.emplace_back(report.at("seconds").get<double>());
  row.baseline_is = report.at("title");
}

}  // namespace

void first_step_row(Suite& suite) {
  if (!suite.session.wants("compile", "first_step")) return;
  suite.attempt("first_step", [&] {
    Row row{"first_step", "s", ""};
    if (!suite.only_ours) {
      const double loss = take_first_step(cold_device(suite, "before"), row);
      suite.attempt("first_step, pytorch", [&] { add_baseline(suite, row, loss); });
    }
    const ol::Device device = cold_device(suite, "after");
    take_first_step(device, row);
    suite.print(row, device);
  });
}

}  // namespace bench
