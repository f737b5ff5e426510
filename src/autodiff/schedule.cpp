#include "autodiff/schedule.hpp"

#include <set>

#include "autodiff/ops/all.hpp"

namespace outlive::detail {
namespace {

std::pair<NodeIndex, NodeIndex> checked(const Recording& recording, const Update& update,
                                        std::string_view operation) {
  const NodeIndex target = recording.index_of(update.target, operation);
  const NodeIndex value = recording.index_of(update.value, operation);
  const Node& node = recording.nodes[target];
  if (given_in(node) == nullptr)
    refuse("{}: only a parameter, a state or an input can be updated", operation);
  if (node.type != recording.nodes[value].type) {
    refuse(R"({}: "{}" is {}, but its update is {})", operation, update.target.name(),
           node.type.title(), recording.nodes[value].type.title());
  }
  return {target, value};
}

}  // namespace

Schedule::Schedule(const Network& network, const Entry& entry, std::string_view operation)
    : recording(*TapeAccess::recording(network)), needed(recording.nodes.size()) {
  const auto declare = [&](std::set<NodeIndex>& among, NodeIndex index) {
    if (!among.insert(index).second) {
      refuse(R"({}: the entry has "{}" twice)", operation, given_in(recording.nodes[index])->title);
    }
  };
  std::set<NodeIndex> declared;
  for (const Value& input : entry.inputs) {
    inputs.push_back(recording.index_of(input, operation));
    if (!is_input(recording.nodes[inputs.back()]))
      refuse("{}: an input of the entry is not from Tape::input", operation);
    declare(declared, inputs.back());
  }
  for (const Value& output : entry.outputs) {
    needed[outputs.emplace_back(recording.index_of(output, operation))] = true;
    if (!std::ranges::all_of(output.extents(), known_to_host)) {
      refuse(
          "{}: an output is {}, whose length only the device knows; reduce it, or write it into "
          "an array of a known shape",
          operation, type_of(output).title());
    }
  }
  std::set<NodeIndex> updated;
  for (const Update& update : entry.updates) {
    const auto [target, value] = updates.emplace_back(checked(recording, update, operation));
    declare(updated, target);
    needed[value] = true;
    needed[target] = needed[target] || is_input(recording.nodes[target]);
  }
  add_what_they_need();
  for (const NodeIndex index : nodes) {
    if (is_input(recording.nodes[index]) && !declared.contains(index)) {
      refuse(R"({}: the input "{}" is needed, but was not given)", operation,
             given_in(recording.nodes[index])->title);
    }
  }
}

Schedule::Schedule(const Subgraph& graph, const Flags& wanted)
    : recording(*graph.recording), inputs(graph.inputs), needed(recording.nodes.size()) {
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    if (wanted[i]) needed[outputs.emplace_back(graph.outputs[i])] = true;
  }
  add_what_they_need();
}

Flags Schedule::wanted_of(NodeIndex index) const {
  return part_of(needed, index + 1, recording.nodes[index].results);
}

void Schedule::add_what_they_need() {
  for (auto index = static_cast<NodeIndex>(needed.size()); index-- > 0;) {
    if (!needed[index]) continue;
    const Node& node = recording.nodes[index];
    const auto need_inputs = [&](const auto& op) {
      if constexpr (requires { op.needs(Flags()); }) {
        for (std::size_t i = 0; const bool read : op.needs(wanted_of(index))) {
          if (read) needed[node.inputs[i]] = true;
          ++i;
        }
      } else {
        for (const NodeIndex input : node.inputs) needed[input] = true;
      }
    };
    std::visit(need_inputs, node.op->kind);
    for (const NodeIndex giver : node.sizes) needed[giver] = true;
    nodes.push_back(index);
  }
  std::ranges::reverse(nodes);
}

Sizes sizes_from(std::string_view operation, std::span<const Value> inputs,
                 std::span<const Shape> shapes) {
  Sizes sizes;
  for (std::size_t i = 0; i < std::min(inputs.size(), shapes.size()); ++i) {
    const Extents& wanted = inputs[i].extents();
    if (wanted.fixed()) continue;
    if (wanted.size() != shapes[i].size())
      refuse("{}: an input must be {}, but is {}", operation, wanted, shapes[i]);
    for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
      const Symbol* symbol = lone_symbol(wanted[axis]);
      if (symbol == nullptr || symbol->source != Symbol::Source::host) continue;
      const std::int64_t given = shapes[i][axis];
      if (given < symbol->least || given > symbol->most) {
        refuse("{}: {} is {} in an input of {}, but must be from {} to {}", operation, symbol->name,
               given, shapes[i], symbol->least, symbol->most);
      }
      if (const auto known = sizes.emplace(symbol->name, given).first->second; known != given)
        refuse("{}: the inputs give {} as both {} and {}", operation, symbol->name, known, given);
    }
  }
  return sizes;
}

const Tensor& stored(const Parameters& parameters, const ops::Given& given, const Sizes& sizes) {
  const auto found = parameters.find(given.title);
  if (found == parameters.end())
    refuse(R"(the {} "{}" is missing)", given.role_name(), given.title);
  const Type wanted = given.type.in(sizes);
  if (const Type type{found->second.dtype(), found->second.shape()}; type != wanted) {
    refuse(R"(the {} "{}" must be {}, but is {})", given.role_name(), given.title, wanted.title(),
           type.title());
  }
  return found->second;
}

Fed by_name(const Network& network, const std::vector<Feed>& feeds, std::string_view operation) {
  const Recording& recording = *TapeAccess::recording(network);
  Parameters fed;
  Values inputs;
  std::vector<Shape> shapes;
  for (const auto& [input, tensor] : feeds) {
    if (!is_input(recording.nodes[recording.index_of(input, operation)]))
      refuse("{}: only an input can be fed", operation);
    const bool flat = input.extents().fixed() && tensor.shape() == Shape{input.size()};
    if (!fed.emplace(input.name(), flat ? tensor.reshape(input.shape()) : tensor).second) {
      refuse(R"({}: the input "{}" is fed twice)", operation, input.name());
    }
    inputs.push_back(input);
    shapes.push_back(tensor.shape());
  }
  return {std::move(fed), sizes_from(operation, inputs, shapes)};
}

Entry entry_for(const Network& network, const std::vector<Value>& outputs,
                std::string_view operation) {
  const auto recording = std::const_pointer_cast<Recording>(TapeAccess::recording(network));
  Entry entry{.outputs = outputs};
  for (const auto& [name, index] : recording->names) {
    if (is_input(recording->nodes[index]))
      entry.inputs.push_back(TapeAccess::value(recording, index));
  }
  const Schedule schedule(network, entry, operation);
  entry.inputs.clear();
  for (const NodeIndex index : schedule.nodes) {
    if (is_input(recording->nodes[index]))
      entry.inputs.push_back(TapeAccess::value(recording, index));
  }
  return entry;
}

}  // namespace outlive::detail
