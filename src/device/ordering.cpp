#include "device/ordering.hpp"

#include <algorithm>

namespace outlive::detail {
namespace {

// So few pieces of a buffer are quicker to walk than to join.
constexpr std::size_t few_pieces = 16;

// A smaller transfer should not wait for a large one, and takes too little of the bus to matter.
constexpr std::int64_t least_crossing_bytes = 1 << 20;

bool same_jobs(const Uses& a, const Uses& b) {
  return a.writer.ticket == b.writer.ticket &&
         std::ranges::equal(a.readers, b.readers, {}, &Use::ticket, &Use::ticket);
}

bool is_collective(const Program& program) {
  return (program.libraries() & only(Library::collective)) != 0;
}

}  // namespace

Route Ordering::place(const Program& program, Priority priority, Ticket ticket, Slot slot) {
  const Latest latest = conflicts(program);
  const Crossing crossing = crossing_of(program, latest);
  const std::size_t first = choose_lane(program, priority, latest, crossing);
  const std::size_t last = lanes_.route(first, program.last_library());
  Route route{.use = {ticket, slot, static_cast<std::uint8_t>(last)},
              .first_lane = static_cast<std::uint8_t>(first),
              .waits = {},
              .after = {}};

  for (std::size_t lane = 0; lane < lanes_.count(); ++lane) {
    if (latest[lane].ticket != 0 && lane != last) route.after.push_back(latest[lane]);
  }
  // Newest first, since a newer job may itself have waited for an older one.
  std::ranges::sort(route.after, std::greater(), &Use::ticket);
  const auto wait = [&](const Use& use) {
    if (use.lane == first || use.ticket <= states_[first].behind[use.lane]) return;
    route.waits.push_back(use.slot);
    follow(first, use.lane, use.ticket);
  };
  std::ranges::for_each(route.after, wait);
  wait(latest[last]);
  states_[first].behind[first] = states_[first].last;

  LaneState& state = states_[last];
  if (!program.trusted()) state.untrusted = route.use;
  if (is_collective(program)) {
    state.collective = route.use;
    has_collectives_ = true;
  }
  state.crossing = state.unfinished == 0 || state.crossing == crossing ? crossing : std::nullopt;
  state.last = ticket;
  ++state.unfinished;
  for_each_on_device(
      program, [&](const Operand& operand, Block& block) { note(operand, block, route.use); });
  return route;
}

Ordering::Latest Ordering::conflicts(const Program& program) const {
  Latest latest{};
  const auto add = [&](const Use& use) {
    if (!retired(use) && use.ticket > latest[use.lane].ticket) latest[use.lane] = use;
  };
  for_each_on_device(program, [&](const Operand& operand, const Block& block) {
    if (block.operands_in_flight == 0) return;
    block.uses.any_of(operand.hull, [&](Range /*range*/, const Uses& uses) {
      add(uses.writer);
      if (writes(operand.access)) std::ranges::for_each(uses.readers, add);
      return false;
    });
  });
  const bool collective = is_collective(program);
  const bool untrusted = has_collectives_ && !program.trusted();
  for (std::size_t lane = 0; (collective || untrusted) && lane < lanes_.count(); ++lane) {
    if (collective) add(states_[lane].untrusted);
    if (untrusted) add(states_[lane].collective);
  }
  return latest;
}

Ordering::Crossing Ordering::crossing_of(const Program& program, const Latest& conflicts) {
  const auto operands = program.operands();
  if (operands.size() != 2 || program.libraries() != only(Library::memory)) return std::nullopt;
  const Operand& from = operands.front();
  const bool crosses = (from.opcode == Opcode::upload || from.opcode == Opcode::download) &&
                       from.hull.end - from.hull.begin >= least_crossing_bytes &&
                       std::ranges::max(conflicts, {}, &Use::ticket).ticket == 0;
  return crosses ? Crossing(from.opcode) : std::nullopt;
}

std::size_t Ordering::choose_lane(const Program& program, Priority priority,
                                  const Latest& conflicts, Crossing crossing) const {
  const std::size_t first = lanes_.first(priority);
  if (lanes_.policy != StreamPolicy::pooled) return lanes_.route(first, program.first_library());

  // Right behind a job that must finish anyway is free. So is behind transfers in the same
  // direction, which end no sooner side by side. Failing that, the shortest queue; of equal ones
  // the newest, since a job that has lasted is likely to go on.
  const auto cost = [&](std::size_t lane) {
    const LaneState& state = states_[lane];
    const bool follows = state.unfinished > 0 && (conflicts[lane].ticket == state.last ||
                                                  (crossing && state.crossing == crossing));
    return std::pair(follows ? -1 : state.unfinished, state.unfinished > 0 ? ~state.last : 0);
  };
  std::size_t best = first;
  for (std::size_t lane = first + 1; lane < first + lanes_.width; ++lane) {
    if (cost(lane) < cost(best)) best = lane;
  }
  return best;
}

void Ordering::follow(std::size_t lane, std::size_t other, Ticket ticket) {
  auto& behind = states_[lane].behind;
  behind[other] = ticket;
  // What that lane follows is known only as of its last job. Under `per_actor` not even then: a
  // later job may have waited there and moved on.
  if (ticket != states_[other].last || lanes_.policy == StreamPolicy::per_actor) return;
  for (std::size_t i = 0; i < lanes_.count(); ++i) {
    behind[i] = std::max(behind[i], states_[other].behind[i]);
  }
}

void Ordering::note(const Operand& operand, Block& block, const Use& use) const {
  ++block.operands_in_flight;
  if (writes(operand.access)) ++block.writes_in_flight;
  if (block.placement == Placement::sealed) return;  // Only an exclusive job writes one.

  if (block.uses.size() > block.uses_to_prune_at) {
    block.uses.erase_if([&](const Uses& uses) {
      return retired(uses.writer) &&
             std::ranges::all_of(uses.readers, [&](const Use& reader) { return retired(reader); });
    });
    block.uses_to_prune_at = 2 * block.uses.size() + 8;
  }
  if (writes(operand.access)) {
    block.uses.assign(operand.hull, {use, {}});
  } else {
    block.uses.update(operand.hull, [&](Uses& uses) {
      if (retired(uses.writer)) uses.writer = {};
      std::erase_if(uses.readers,
                    [&](const Use& reader) { return reader.lane == use.lane || retired(reader); });
      uses.readers.push_back(use);
    });
  }
  // Or each read of a table that was written row by row would cost a step for each row.
  if (block.uses.size() > few_pieces) block.uses.join(operand.hull, same_jobs);
}

void Ordering::retire(const Program& program, const Route& route) {
  LaneState& state = states_[route.use.lane];
  state.retired = route.use.ticket;
  --state.unfinished;
  for_each_on_device(program, [](const Operand& operand, Block& block) {
    --block.operands_in_flight;
    if (writes(operand.access)) --block.writes_in_flight;
  });
}

}  // namespace outlive::detail
