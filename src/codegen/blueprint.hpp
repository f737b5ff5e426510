#pragma once

#include "autodiff/schedule.hpp"
#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {

// One command of a plan.
struct Step {
  std::optional<std::size_t> call{};  // Its group. Otherwise it is a launch of `parts`.
  std::vector<Part> parts{};
  std::size_t source = 0;
  int function = 0;  // On the CPU, which of that source.
};

// A whole plan, short of a device: its commands, their sources, and where each array lies.
struct Blueprint {
  Blueprint(const Schedule& schedule, Target on);

  // Of a call: the results that it writes, by their number.
  std::map<std::int64_t, Id> results(const Step& step) const;

  std::string describe() const;

  Target target;
  Fused fused;
  std::vector<Step> steps;
  std::vector<jit::Source> sources;
  std::vector<std::size_t> pointer_counts;  // On the CPU, of each source's kernel.
  std::int64_t arena_bytes = 0;
  std::int64_t constant_bytes = 0;

 private:
  void add_stage(std::size_t stage);
  void write_gpu_sources();
  void write_cpu_sources();
  void place_arrays();
};

}  // namespace outlive::detail::codegen
