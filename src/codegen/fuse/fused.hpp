#pragma once

#include "codegen/fuse/groups.hpp"

namespace outlive::detail::codegen {

// Where a node lies during a run.
struct Home {
  enum class Space : std::uint8_t { input, output, state, constant, arena };

  Space space = Space::arena;
  std::int64_t where = 0;  // Which input or output, the `given` of a state, or a byte of the arena.
};

// An entry, divided into kernels and calls. Each pass fills in some of the members.
struct Fused {
  const Ir& ir() const { return lowered.ir; }

  // Whose memory a node lies in: its own, or that of what it overwrites.
  Id storage(Id id) const {
    const auto found = overwritten.find(id);
    return found == overwritten.end() ? id : storage(found->second);
  }

  Lowered lowered;
  Roots roots{};
  Grouping grouping{};

  // Of each leaf that is read, and each root that is stored.
  std::map<Id, Home> homes{};

  // For each root that takes over the memory of another node, that node.
  std::map<Id, Id> overwritten{};

  // Updates that cannot be made in place, and are copied at the end: each root, with its `given`.
  std::vector<std::pair<Id, Id>> late_copies{};

  // Each group waits only for those of earlier stages.
  std::vector<std::vector<std::size_t>> stages{};
  std::size_t first_deferred_stage = 0;
};

// The passes that follow `find_roots` and `fuse`, in their order.
void assign_homes(Fused& fused);
void reuse_inputs(Fused& fused);
void order_stages(Fused& fused);

}  // namespace outlive::detail::codegen
