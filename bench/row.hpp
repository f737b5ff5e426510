#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <outlive/outlive.hpp>

namespace bench {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Samples = std::vector<Seconds>;

struct Row {
  std::string name;
  std::string unit;  // "us", "ms" or "s".
  std::string baseline_is;
  Samples ours{};
  Samples baseline{};                       // Empty if there was none.
  std::map<std::string, double> figures{};  // Printed after the rest.

  double in_unit(Seconds time) const;
};

// What a suite is run with.
struct Session {
  std::string device;
  std::string pytorch_script;
  std::vector<std::string> selection;  // Of suites and rows; empty for all.
  bool as_json = false;

  bool wants(const std::string& suite, const std::string& row) const;
  void print(const Row& row) const;
};

Seconds median_of(const Samples& samples);

Seconds time_of(const std::function<void()>& work);

// The time of one call, from `run(calls)`. The two sides' contexts take turns on the card, which is
// slower for some milliseconds after each turn, so a few untimed calls come first.
std::function<Seconds()> per_call(int calls, std::function<void(int)> run);

// Spares load new memory and libraries in the background, which is start-up, not steady state.
void await_spares(const outlive::Device& gpu);

// Warms each side up, then takes turns. Each call returns its own time.
void alternate(Row& row, int rounds, const std::function<Seconds()>& ours,
               const std::function<Seconds()>& baseline);

// Throws unless the result was right.
void require(bool right, const std::string& what);

// Uniform in [-1, 1).
std::vector<float> random_floats(std::size_t count, unsigned seed);

void runtime_rows(const Session& session);
void fault_rows(const Session& session);
void compared_rows(const Session& session);
void idle_rows(const Session& session);

}  // namespace bench
