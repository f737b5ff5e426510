#include "command/own_results.hpp"

#include "core/format.hpp"

namespace outlive::detail {

void Written::add(const Operand& operand) {
  if (!writes(operand.access) || !operand.certain) return;
  auto& runs = runs_[&operand.allocation()];
  for_each_run(operand.view, [&](Range run) {
    runs.assign(run, {});
    runs.join(run, [](Nothing, Nothing) { return true; });
  });
}

bool Written::covers(const Operand& operand, Range range) {
  const Region region(operand.view);
  range = {std::max(range.begin, operand.hull.begin), std::min(range.end, operand.hull.end)};
  std::int64_t gap = range.begin;
  return !runs_[&operand.allocation()].any_of(range, [&](Range piece, Nothing) {
    return region.overlaps({std::exchange(gap, piece.end), piece.begin});
  }) && !region.overlaps({gap, range.end});
}

bool OwnResults::takes_from_outside(const Operand& read, Range range) {
  if (read.own) return false;
  for (; operands_.front().command < read.command; operands_ = operands_.subspan(1)) {
    written_.add(operands_.front());
  }
  return !written_.covers(read, range);
}

Replayability replayability(const Program& program) {
  OwnResults own(program.operands());
  for (const Operand& operand : program.operands()) {
    const Placement placement = operand.allocation().placement;
    if (reads(operand.access) && !read_only(placement) &&
        own.takes_from_outside(operand, operand.hull)) {
      return {text(
          "{} (command {}) reads {}", operand.title(), program.index_at(operand.command) + 1,
          on_host(placement) ? "a downloaded HostBuffer, which workers can write"
                             : "memory that is neither sealed nor written earlier in the job")};
    }
  }
  return {};
}

}  // namespace outlive::detail
