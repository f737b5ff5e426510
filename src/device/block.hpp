#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "command/channel.hpp"
#include "core/range_map.hpp"
#include "device/pool.hpp"

namespace outlive::detail {

// A job that has been sent: what a later job needs in order to wait for it.
struct Use {
  Ticket ticket = 0;
  Slot slot = 0;
  std::uint8_t lane = 0;  // Where it ends.
};

struct Uses {
  Use writer;
  std::vector<Use> readers;  // Since the write; the latest on each lane.
};

// The ranges whose contents are not what was written, each with the error for reading it.
using Damage = RangeMap<std::shared_ptr<const Error>>;

// An Allocation, as its device keeps it. Jobs hold their blocks, so memory is reused only when no
// work can touch it.
struct Block : Allocation {
  Block(Allocation allocation, Pool& from, Pool::Lease taken)
      : Allocation(std::move(allocation)), pool(from), lease(std::move(taken)) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { pool.give(lease); }

  // By swapping memory with a block of the same size. Under the scheduler's lock.
  void take_contents(Block& other) {
    std::swap(version, other.version);
    std::swap(offset, other.offset);
    std::swap(lease, other.lease);
    damage.clear();
    generation = other.generation;
  }

  Pool& pool;
  Pool::Lease lease;
  bool shareable = false;  // It is alone in its slab, and this device made it.
  bool foreign = false;    // Another device made it.

  // Hears of each job that was to write it and failed, before that job's future resolves. It is set
  // before the first job, and must be quick.
  std::function<void(const Error&)> on_failure;

  // For a HostBuffer: submitted jobs that read it.
  std::atomic<int> uploads{0};

  // For `write_count`. The count changes only under the scheduler's lock.
  std::atomic<std::uint64_t> writes_submitted{0};
  std::atomic<bool> mapped{false};  // Into the caller's process, now or earlier.

  // The rest is under the scheduler's lock, and is not kept for host memory.

  RangeMap<Uses> uses;
  std::size_t uses_to_prune_at = 0;
  int operands_in_flight = 0;
  int writes_in_flight = 0;

  Damage damage;
  std::optional<std::uint64_t> generation;  // That `damage` is up to date with.

  // The last scan of the queue in which a job that had to wait read or wrote it.
  std::uint64_t read_held_in = 0;
  std::uint64_t write_held_in = 0;
};

inline Block& block_of(const Operand& operand) { return static_cast<Block&>(operand.allocation()); }

// Calls `visit(const Operand&, Block&)` for each operand in device memory.
template <class Visit>
void for_each_on_device(const Program& program, const Visit& visit) {
  for (const Operand& operand : program.operands()) {
    if (!on_host(operand.allocation().placement)) visit(operand, block_of(operand));
  }
}

// While a job or the journal reads a HostBuffer, its owner may not write it.
inline void count_uploads(const Program& program, int change) {
  for (const Operand& operand : program.operands()) {
    if (on_host(operand.allocation().placement) && reads(operand.access)) {
      block_of(operand).uploads += change;
    }
  }
}

// Under the scheduler's lock, as the job takes its place in the order of submission.
inline void count_writes(const Program& program) {
  for_each_on_device(program, [](const Operand& operand, Block& block) {
    if (!writes(operand.access) || is_inert(operand.opcode)) return;
    block.writes_submitted.store(block.writes_submitted + 1, std::memory_order_release);
  });
}

template <class Test>
bool any_on_device(const Program& program, const Test& test) {
  bool found = false;
  for_each_on_device(program, [&](const Operand& operand, Block& block) {
    found = found || test(operand, block);
  });
  return found;
}

}  // namespace outlive::detail
