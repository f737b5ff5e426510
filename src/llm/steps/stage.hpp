#pragma once

#include <future>

#include <outlive/plan.hpp>

#include "llm/models/trace.hpp"
#include "llm/steps/recorded_graphs.hpp"

namespace outlive::detail::llm {

// The device's memory by name. A plan's input or output is the start of the array that it names.
using Arrays = std::map<std::string, View>;

// The dynamic extents of one run, by name. Each stage has "rows".
using Lengths = std::map<std::string, std::int64_t>;

// Makes plans, on any thread.
struct Compiler {
  Backend backend;  // Whose kernels they have.
  std::function<Plan(const Network&, const Entry&)> compile;
};

// One part of a step, such as the layers or the draw. The compiler picks its kernels for an
// extent's bound, so a stage may have plans for several bounds on its rows.
class Stage {
 public:
  // Starts to compile what `trace` holds, and returns at once. The bounds come in rising order.
  void add(std::int64_t most_rows, Trace trace, const Compiler& compiler);

  void wait_for_compilers() const;

  // Records the graph at the first call with these lengths, and keeps it.
  Graph graph(const Lengths& lengths, const Arrays& arrays);

 private:
  struct Bounded {
    std::int64_t most_rows;
    std::shared_future<Plan> plan;
    std::vector<std::string> output_names;
  };

  Graph record(const Lengths& lengths, const Arrays& arrays) const;

  std::vector<Bounded> plans_;
  RecordedGraphs<Lengths> graphs_;
};

// Rounds a length up to one of few, so that few graphs are recorded. It adds at most a quarter, or
// up to `least`.
std::int64_t padded_length(std::int64_t length, std::int64_t most, std::int64_t least = 1);

}  // namespace outlive::detail::llm
