#include "codegen/strided/element_code.hpp"

#include <set>

#include "autodiff/op.hpp"
#include "codegen/emit/body.hpp"
#include "codegen/lower/lower.hpp"

namespace outlive::detail::codegen {
namespace {

// Any will do, since the code of a table keeps each index inside its true size.
constexpr std::int64_t nominal_table_size = std::int64_t{1} << 30;

Lowered lowered_function(const ElementFunction& function, std::span<const ElementValue> arguments,
                         const Target& target) {
  Tape tape;
  Entry entry;
  for (const ElementValue& argument : arguments) {
    const Shape shape = argument.is_table ? Shape{nominal_table_size} : Shape{};
    entry.inputs.push_back(tape.input(text("x{}", entry.inputs.size()), argument.dtype, shape));
  }
  entry.outputs = function(entry.inputs);
  for (const Value& output : entry.outputs) {
    if (output.size() != 1)
      refuse("an elementwise function returned the shape {}, not one number", output.shape());
  }
  const Network network = std::move(tape).finish();
  return lower(Schedule(network, entry, "an elementwise function"), target);
}

}  // namespace

ElementFunction replaying(const Network& network, const Entry& entry) {
  return [network, entry](std::span<const Value> arguments) {
    constexpr std::string_view operation = "an elementwise function";
    const Schedule schedule(network, entry, operation);
    if (arguments.size() != schedule.inputs.size())
      refuse("{} takes {} numbers, not {}", operation, schedule.inputs.size(), arguments.size());
    std::vector<Value> values(schedule.recording.nodes.size());
    const auto values_at = [&](const std::vector<NodeIndex>& indices) {
      std::vector<Value> found(indices.size());
      std::ranges::transform(indices, found.begin(), [&](NodeIndex at) { return values[at]; });
      return found;
    };
    for (std::size_t i = 0; i < arguments.size(); ++i) values[schedule.inputs[i]] = arguments[i];
    const Open& tape = tape_of(arguments, operation);
    for (const NodeIndex index : schedule.nodes) {
      const detail::Node& node = schedule.recording.nodes[index];
      if (!values[index].valid())
        values[index] = append_all(tape, node.op, values_at(node.inputs))[0];
    }
    return values_at(schedule.outputs);
  };
}

ElementCode element_code(const ElementFunction& function, std::span<const ElementValue> arguments,
                         bool stored) {
  const Target target{
      {}, {.numerics = Numerics::exact}, [](Library /*library*/) { return "it is one element"; }};
  Fused fused{lowered_function(function, arguments, target)};
  Lowered& lowered = fused.lowered;
  for (Id& output : lowered.outputs) output = stored ? lowered.ir.copy(output) : output;

  const Group group;
  Body body(fused, group, target);
  std::set<Id> used(lowered.outputs.begin(), lowered.outputs.end());
  for (Id id = 0; id < lowered.ir.size(); ++id)
    used.insert(lowered.ir[id].inputs.begin(), lowered.ir[id].inputs.end());
  std::map<Id, std::string> tables;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto& [dtype, code, is_table] = arguments[i];
    if (is_table) {
      tables[lowered.inputs[i]] = code;
    } else if (used.contains(lowered.inputs[i])) {
      body.bind(lowered.inputs[i], body.let(type_name(dtype), code));
    }
  }
  int gathers = 0;
  for (Id id = 0; id < lowered.ir.size(); ++id) {
    const Node& node = lowered.ir[id];
    if (!node.is<kind::Gather>() || !tables.contains(node.inputs[0])) continue;
    const std::string index = body.value(node.inputs[1], 0);
    body.bind(id, body.let(type_name(node.dtype),
                           fmt::format(fmt::runtime(tables[node.inputs[0]]), index, gathers++)));
  }

  ElementCode code;
  for (const Id output : lowered.outputs)
    code.results.push_back({lowered.ir[output].dtype, body.value(output, 0)});
  code.statements = body.statements();
  if (!std::move(body).finish({}, "").pointers.empty())
    refuse("an elementwise function may use no array but its own arguments");
  return code;
}

}  // namespace outlive::detail::codegen
