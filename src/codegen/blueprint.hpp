#pragma once

#include "autodiff/schedule.hpp"
#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {

struct Step;

// The commands of an entry, a branch or a loop's body, and where each of its arrays lies.
struct Procedure {
  Procedure(Lowered lowered, const Target& target);

  // Of a call: the results that it writes, by their number.
  std::map<std::int64_t, Id> results(Id call) const;

  Fused fused;
  std::vector<Step> steps;
  std::int64_t arena_bytes = 0;
};

// One command of a plan: a call, a copy or a launch of `parts`.
struct Step {
  std::optional<Id> call{};
  std::optional<Id> copy{};  // The Store that starts from it.
  std::vector<Part> parts{};
  std::size_t source = 0;           // Of a launch, or of a call of a user's kernel.
  int function = 0;                 // On the CPU, which of that source.
  std::vector<Procedure> bodies{};  // Of a branch or a loop. Their arena is the call's own array.
};

// A whole plan, short of a device: its procedure, and what that shares with those inside it.
struct Blueprint : Procedure {
  Blueprint(const Schedule& schedule, Target on);

  Target target;
  std::vector<jit::Source> sources;
  std::map<std::size_t, std::size_t> pointer_counts;       // On the CPU, of each generated source.
  std::map<std::size_t, HostSymbols> symbols;              // That each generated source takes.
  std::vector<std::pair<std::int64_t, Tensor>> constants;  // Each with its offset.
  std::int64_t constant_bytes = 0;

  // Whether each step should wait for the one before it, even if it needs nothing from that.
  bool runs_in_a_row() const;

  std::string describe() const;

 private:
  void gather_from(Procedure& procedure, std::vector<Step*>& launches);
  void write_gpu_sources(const std::vector<Step*>& launches);
  void write_cpu_sources(const std::vector<Step*>& launches);
};

}  // namespace outlive::detail::codegen
