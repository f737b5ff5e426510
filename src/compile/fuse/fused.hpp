#pragma once

#include "compile/fuse/groups.hpp"

namespace outlive::detail::compiler {

// Where a node lies during a run.
struct Home {
  enum class Space : std::uint8_t { input, output, state, constant, arena };

  Space space = Space::arena;
  std::int64_t where = 0;  // Which input or output, the `given` of a state, or a byte of the arena.
};

// An entry, divided into kernels and calls.
struct Fused {
  explicit Fused(Lowered from);

  const Ir& ir() const { return lowered.ir; }

  // Whose memory a node lies in: its own, or that of what it overwrites.
  Id storage(Id id) const;

  Lowered lowered;
  Roots roots;
  Grouping grouping;

  // Of each leaf that is read, and each root that is stored.
  std::map<Id, Home> homes;

  // Updates that cannot be made in place, and are copied at the end: each root, with its `given`.
  std::vector<std::pair<Id, Id>> late_copies;

  // Each group waits only for those of earlier stages.
  std::vector<std::vector<std::size_t>> stages;
  std::size_t first_deferred_stage = 0;

 private:
  void find_homes();
  bool write_in_place(Id root, Id target, const std::vector<Id>& readers);
  void reuse_inputs();
  void take_over(Id source, Group& group);
  void find_stages();
  bool can_wait(const Group& group) const;

  std::map<Id, Id> storage_;
};

}  // namespace outlive::detail::compiler
