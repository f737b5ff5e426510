#include "command/graph/cuts.hpp"

#include <unordered_map>

#include "command/graph/graph.hpp"

namespace outlive::detail {

std::vector<Graph> cut_after_last_uses(const Graph& graph, std::span<const View> buffers) {
  const Program& whole = whole_of(graph, "cut");
  const auto commands = WireGraph(Step::first_of(whole.bytes()).fields()).commands;
  std::unordered_map<const Allocation*, std::size_t> used_until;  // A place in `commands`.
  std::size_t place = 0;
  for (const Step& step : steps_of(commands)) {
    place += step.bytes.size();
    for (const Operand& operand : whole.operands_in(step.bytes))
      used_until[&operand.allocation()] = place;
  }

  std::vector<Graph> parts(buffers.size());
  for (std::size_t i = 0, begin = 0; i < parts.size(); ++i) {
    const std::size_t end = i + 1 == parts.size()
                                ? commands.size()
                                : used_until[Internals::allocation(buffers[i]).get()];
    if (end <= begin) continue;
    parts[i] = make_graph({{{whole, commands.subspan(begin, end - begin)}}}, /*derived=*/false);
    begin = end;
  }
  return parts;
}

}  // namespace outlive::detail
