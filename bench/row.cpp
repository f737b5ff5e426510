#include "row.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <random>
#include <stdexcept>
#include <thread>

namespace bench {
namespace {

double quantile(Samples samples, double fraction) {
  std::ranges::sort(samples);
  const double place = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(samples[below].count(), samples[std::min(below + 1, samples.size() - 1)].count(),
                   place - std::floor(place));
}

double spread_of(const Samples& samples) {
  const double median = quantile(samples, 0.5);
  return median > 0 ? (quantile(samples, 0.75) - quantile(samples, 0.25)) / median : 0;
}

}  // namespace

double Row::in_unit(Seconds time) const {
  return time.count() * (unit == "us" ? 1e6 : unit == "ms" ? 1e3 : 1);
}

Seconds median_of(const Samples& samples) { return Seconds(quantile(samples, 0.5)); }

bool Session::wants(const std::string& suite, const std::string& row) const {
  return selection.empty() || std::ranges::count(selection, suite) > 0 ||
         std::ranges::count(selection, suite + '/' + row) > 0;
}

void Session::print(const Row& row) const {
  const double ours = row.in_unit(median_of(row.ours));
  // In JSON a NaN becomes null.
  const double baseline = row.baseline.empty() ? std::numeric_limits<double>::quiet_NaN()
                                               : row.in_unit(median_of(row.baseline));
  const double spread = spread_of(row.ours);
  if (as_json) {
    nlohmann::ordered_json line{{"name", row.name},
                                {"ours", ours},
                                {"baseline", baseline},
                                {"unit", row.unit},
                                {"baseline_is", row.baseline_is},
                                {"ratio", ours / baseline},
                                {"spread", spread},
                                {"device", device}};
    for (const auto& [name, figure] : row.figures) line[name] = figure;
    std::puts(line.dump().c_str());
  } else {
    std::printf("%-20s %10.3f against %10.3f %-2s  ratio %-8.4g spread %5.1f%%  %s",
                row.name.c_str(), ours, baseline, row.unit.c_str(), ours / baseline, 100 * spread,
                row.baseline_is.c_str());
    for (const auto& [name, figure] : row.figures) std::printf("  %s=%.4g", name.c_str(), figure);
    std::puts("");
  }
  std::fflush(stdout);
}

Seconds time_of(const std::function<void()>& work) {
  const auto start = Clock::now();
  work();
  return Clock::now() - start;
}

std::function<Seconds()> per_call(int calls, std::function<void(int)> run) {
  return [calls, run = std::move(run)] {
    run(10);
    return time_of([&] { run(calls); }) / calls;
  };
}

void await_spares(const outlive::Device& gpu) {
  gpu.synchronize().get();
  while (gpu.health().warm_spares < outlive::DeviceOptions().spares) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void alternate(Row& row, int rounds, const std::function<Seconds()>& ours,
               const std::function<Seconds()>& baseline) {
  ours();
  baseline();
  for (int round = 0; round < rounds; ++round) {
    // Under load the card's clock drifts by about 1%, so neither side always goes first.
    if (round % 2 == 0) row.ours.push_back(ours());
    row.baseline.push_back(baseline());
    if (round % 2 != 0) row.ours.push_back(ours());
  }
}

void require(bool right, const std::string& what) {
  if (!right) throw std::runtime_error("wrong result: " + what);
}

std::vector<float> random_floats(std::size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() >> 7) / (1 << 23) - 1;
  return values;
}

}  // namespace bench
