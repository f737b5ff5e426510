#include "device/validity.hpp"

#include <unordered_map>

#include "core/format.hpp"

namespace outlive::detail {
namespace {

// A strided write with more runs than this heals nothing, and fails over its whole hull, since
// tracking it would take longer than running it.
constexpr std::int64_t max_tracked_runs = 1 << 16;

// Returns false if there are too many.
template <class Visit>
bool for_each_run(const View& view, const Visit& visit) {
  const Region region(view);
  if (region.run_count() > max_tracked_runs) return false;
  region.any_run([&](Range run) {
    visit(run);
    return false;
  });
  return true;
}

// Follows a program command by command, to tell its own results from what it takes from outside.
class OwnResults {
 public:
  explicit OwnResults(const Program& program) : operands_(program.operands()) {}

  // Whether `read` meets bytes of `range` that no earlier command writes. Call in program order.
  bool takes_from_outside(const Operand& read, Range range) {
    for (; operands_.front().command < read.command; operands_ = operands_.subspan(1)) {
      const Operand& earlier = operands_.front();
      if (!writes(earlier.access)) continue;
      auto& written = written_[&earlier.allocation()];
      for_each_run(earlier.view, [&](Range run) { written.assign(run, {}); });
    }
    const Region region(read.view);
    range = {std::max(range.begin, read.hull.begin), std::min(range.end, read.hull.end)};
    std::int64_t gap = range.begin;
    return written_[&read.allocation()].any_of(range, [&](Range piece, Nothing) {
      return region.overlaps({std::exchange(gap, piece.end), piece.begin});
    }) || region.overlaps({gap, range.end});
  }

 private:
  std::span<const Operand> operands_;
  std::unordered_map<const Allocation*, RangeMap<Nothing>> written_;
};

}  // namespace

Failure::Failure(const Error& cause)
    : error(cause),
      for_readers(std::make_shared<const Error>(
          cause.kind(), text("the job that was to write it failed: {}", cause.what()))) {}

Damage& Validity::damage_of(Block& block) {
  if (block.generation.value_or(generation_) != generation_ &&
      block.placement == Placement::device) {
    block.damage.assign({0, block.size}, stale_);
  }
  block.generation = generation_;
  return block.damage;
}

std::optional<Validity::BadRead> Validity::check(const Program& program) {
  std::optional<OwnResults> own;
  std::optional<BadRead> found;
  for_each_on_device(program, [&](const Operand& operand, Block& block) {
    const Damage& damage = damage_of(block);
    if (found || damage.empty() || !reads(operand.access)) return;
    if (!own) own.emplace(program);
    damage.any_of(operand.hull, [&](Range range, const std::shared_ptr<const Error>& cause) {
      if (!own->takes_from_outside(operand, range)) return false;
      const Error error(cause->kind(),
                        text("{} cannot be read: {}", operand.title(), cause->what()));
      found = {&block, {error, cause}};
      return true;
    });
  });
  return found;
}

void Validity::heal_outputs(const Program& program) {
  for_each_on_device(program, [&](const Operand& operand, Block& block) {
    if (!writes(operand.access) || damage_of(block).empty()) return;
    for_each_run(operand.view, [&](Range run) { block.damage.erase(run); });
  });
}

void Validity::damage_outputs(const Program& program, const std::shared_ptr<const Error>& cause) {
  for_each_on_device(program, [&](const Operand& operand, Block& block) {
    if (!writes(operand.access)) return;
    const auto mark = [&](Range range) { damage_of(block).assign(range, cause); };
    if (!for_each_run(operand.view, mark)) mark(operand.hull);
  });
}

std::shared_ptr<const Error> Validity::lose_contents(const Error& cause) {
  ++generation_;
  stale_ = std::make_shared<const Error>(
      ErrorKind::stale_buffer,
      text("it is stale since generation {} began: {}", generation_, cause.what()));
  return stale_;
}

Replayability replayability(const Program& program) {
  OwnResults own(program);
  for (const Operand& operand : program.operands()) {
    const Placement placement = operand.allocation().placement;
    if (reads(operand.access) && !read_only(placement) &&
        own.takes_from_outside(operand, operand.hull)) {
      return {text("{} (command {}) reads {}", operand.title(), operand.command + 1,
                   on_host(placement)
                       ? "a downloaded HostBuffer, which workers can write"
                       : "memory that is neither sealed nor written earlier in the job")};
    }
  }
  return {};
}

}  // namespace outlive::detail
