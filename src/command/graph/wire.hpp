#pragma once

// The compound commands as a worker sees them. Each ends in the commands that it holds.

#include "command/finding.hpp"
#include "command/wire.hpp"

namespace outlive::detail {

// For each command of a graph, the earlier ones that it comes right after.
using Order = std::vector<std::vector<std::uint32_t>>;

inline Order in_a_row(std::size_t count) {
  Order order(count);
  for (std::uint32_t i = 1; i < count; ++i) order[i] = {i - 1};
  return order;
}

struct WireGraph {
  bool derived = false;              // By a rebind or a replace, and so perhaps launched only once.
  std::span<const std::byte> edges;  // For each command a count, and then as many indices.
  std::span<const std::byte> commands;

  explicit WireGraph(Reader fields) {
    fields.value(derived);
    edges = fields.take(fields.read<std::uint32_t>());
    fields.rest(commands);
  }

  Order order() const {
    Order result;
    for (Reader reader(edges); !reader.done();) {
      for (std::uint32_t& index : result.emplace_back(reader.read<std::uint32_t>())) {
        reader.value(index);
      }
    }
    return result;
  }
};

// An `If` or a `While`. Each body is a graph.
struct WireConditional {
  View condition;
  std::int64_t max_turns = 0;  // Of a `While`.
  std::span<const std::byte> bodies;

  explicit WireConditional(Reader fields) {
    fields.operand("condition", condition, Access::read);
    fields.value(max_turns);
    fields.rest(bodies);
  }
};

inline constexpr Diagnosis endless_loop{ErrorKind::numerical,
                                        "while: the condition still holds after {status} turns"};

// Calls `visit(Opcode)` for each command, also for those inside graphs.
template <class Visit>
void for_each_nested(std::span<const std::byte> commands, const Visit& visit) {
  for_each_command(commands, [&](Opcode opcode, const Reader& fields) {
    visit(opcode);
    if (!is_compound(opcode)) return;
    for_each_nested(
        opcode == Opcode::graph ? WireGraph(fields).commands : WireConditional(fields).bodies,
        visit);
  });
}

}  // namespace outlive::detail
