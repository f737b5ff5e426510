#include "worker/graph/runner.hpp"

#include <algorithm>

namespace outlive::detail {
namespace {

// A graph keeps its workspaces, which nobody has asked for here, and a command that needs more is
// not bound by its launches.
constexpr std::size_t max_automatic_workspace = 16 << 20;

// Transfers change their staging address, a user's function expects to be called, and a collective
// belongs to one epoch.
bool can_repeat(Opcode opcode) {
  return opcode != Opcode::upload && opcode != Opcode::download && opcode != Opcode::call &&
         !is_inert(opcode) && !is_compound(opcode) && row(opcode).library != Library::collective;
}

bool has_conditional(const Step& step) {
  bool found = false;
  for_each_nested(step.bytes, [&](Opcode opcode) {
    found = found || opcode == Opcode::graph_if || opcode == Opcode::graph_while;
  });
  return found;
}

}  // namespace

void GraphRunner::run(const Step& step, const Call& call) {
  if (!engine_.captures()) return interpret(step, call);
  auto entry = cache_.find(step.bytes);
  if (!entry) {
    // A graph that is rebound for each launch is faster without a capture.
    const bool derived = step.opcode == Opcode::graph && WireGraph(step.fields()).derived;
    call.before_blocking();
    if (!cache_.admits(step.bytes, derived ? 2 : 1, has_conditional(step), call))
      return interpret(step, call);
    entry = capture(cache_, step.bytes, /*automatic=*/false, call);
  }
  launch(*entry, call);
}

GraphRunner::Repetition GraphRunner::run_if_repeated(std::span<const std::byte> commands,
                                                     const Call& call) {
  const auto& options = channel_.boot().auto_graphs;
  if (!options || !engine_.captures()) return {commands.size()};
  std::size_t bytes = 0;
  int count = 0;
  for (; bytes < commands.size(); ++count) {
    const Step step = Step::first_of(commands.subspan(bytes));
    if (!can_repeat(step.opcode)) break;
    bytes += step.bytes.size();
  }
  if (count < options->least_commands) return {bytes};
  commands = commands.first(bytes);
  auto entry = cache_.find(commands);
  if (!entry) {
    if (!cache_.admits(commands, options->after, /*urgent=*/false, call)) return {bytes};
    entry = capture(cache_, commands, /*automatic=*/true, call);
  }
  launch(*entry, call);
  return {bytes, true};
}

bool GraphRunner::run_convoy(std::span<const std::byte> commands, const Call& call) {
  const auto entry = convoys_.find(commands);
  if (!entry) {
    if (convoys_.admits(commands, channel_.boot().auto_graphs->after, /*urgent=*/false, call))
      capture(convoys_, commands, /*automatic=*/true, call);
    return false;
  }
  // A command that the capture left out may fail, and only its own job may hear of that.
  if (entry->parts.size() != 1 || !entry->parts.front().replay) return false;
  launch(*entry, call);
  return true;
}

std::shared_ptr<const GraphRunner::Entry> GraphRunner::capture(GraphCache& into,
                                                               std::span<const std::byte> commands,
                                                               bool automatic, const Call& call) {
  if (!capturer_) capturer_ = engine_.make_capturer(call.stream);
  const std::shared_ptr<Entry> entry = into.add(commands);
  std::vector<Step> steps = steps_of(entry->commands);
  Order order = in_a_row(steps.size());
  if (steps.front().opcode == Opcode::graph) {
    const WireGraph graph(steps.front().fields());
    steps = steps_of(graph.commands);
    order = graph.order();
  }
  entry->parts = capture_parts(*capturer_, libraries_, steps, order,
                               automatic ? max_automatic_workspace : SIZE_MAX);
  channel_.progress().graphs_captured += static_cast<std::uint64_t>(
      std::ranges::count_if(entry->parts, [](const Part& part) { return part.replay != nullptr; }));
  return entry;
}

// Once some of the work is on the stream, the rest cannot move to another thread.
void GraphRunner::launch(const Entry& entry, const Call& call) {
  if (std::ranges::any_of(entry.parts, [](const Part& part) { return !part.replay; }))
    call.before_blocking();
  for (const Part& part : entry.parts) {
    if (part.replay) {
      part.replay->launch(call);
      ++channel_.progress().graphs_launched;
    } else {
      part.step.opcode == Opcode::graph ? run(part.step, call) : interpret(part.step, call);
    }
  }
}

void GraphRunner::interpret(const Step& step, const Call& call) {
  call.before_blocking();
  if (!is_compound(step.opcode)) return libraries_.issue(step.opcode, step.fields(), call);
  if (step.opcode == Opcode::graph) {
    for (const Step& inner : steps_of(WireGraph(step.fields()).commands)) {
      is_compound(inner.opcode) ? run(inner, call) : interpret(inner, call);
    }
    return;
  }
  const WireConditional conditional(step.fields());
  const std::vector<Step> bodies = steps_of(conditional.bodies);
  if (step.opcode == Opcode::graph_if) {
    const std::size_t chosen = call.stream.holds(conditional.condition) ? 0 : 1;
    if (chosen < bodies.size()) run(bodies[chosen], call);
    return;
  }
  for (std::int64_t turns = 0; call.stream.holds(conditional.condition) && !call.report.failed();
       ++turns) {
    if (turns == conditional.max_turns) throw endless_loop.error(0, turns);
    run(bodies.front(), call);
  }
}

}  // namespace outlive::detail
