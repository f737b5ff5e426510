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
  if (given_in(node) == nullptr || is_input(node))
    refuse("{}: only a parameter or a state can be updated", operation);
  if (node.type != recording.nodes[value].type) {
    refuse(R"({}: "{}" is {}, but its update is {})", operation, update.target.name(),
           node.type.title(), recording.nodes[value].type.title());
  }
  return {target, value};
}

}  // namespace

Schedule::Schedule(const Network& network, const Entry& entry, std::string_view operation)
    : recording(*TapeAccess::recording(network)) {
  std::set<NodeIndex> declared;
  const auto declare = [&](NodeIndex index) {
    if (!declared.insert(index).second) {
      refuse(R"({}: the entry has "{}" twice)", operation, given_in(recording.nodes[index])->title);
    }
  };
  for (const Value& input : entry.inputs) {
    inputs.push_back(recording.index_of(input, operation));
    if (!is_input(recording.nodes[inputs.back()]))
      refuse("{}: an input of the entry is not from Tape::input", operation);
    declare(inputs.back());
  }
  std::vector<bool> needed(recording.nodes.size());
  for (const Value& output : entry.outputs)
    needed[outputs.emplace_back(recording.index_of(output, operation))] = true;
  for (const Update& update : entry.updates) {
    const auto [target, value] = updates.emplace_back(checked(recording, update, operation));
    declare(target);
    needed[value] = true;
  }
  for (auto index = static_cast<NodeIndex>(needed.size()); index-- > 0;) {
    if (!needed[index]) continue;
    const Node& node = recording.nodes[index];
    if (is_input(node) && !declared.contains(index)) {
      refuse(R"({}: the input "{}" is needed, but was not given)", operation,
             given_in(node)->title);
    }
    for (const NodeIndex input : node.inputs) needed[input] = true;
    nodes.push_back(index);
  }
  std::ranges::reverse(nodes);
}

const Tensor& stored(const Parameters& parameters, const ops::Given& given) {
  const auto found = parameters.find(given.title);
  if (found == parameters.end())
    refuse(R"(the {} "{}" is missing)", given.role_name(), given.title);
  if (const Type type{found->second.dtype(), found->second.shape()}; type != given.type) {
    refuse(R"(the {} "{}" must be {}, but is {})", given.role_name(), given.title,
           given.type.title(), type.title());
  }
  return found->second;
}

Parameters by_name(const Network& network, const std::vector<Feed>& feeds,
                   std::string_view operation) {
  const Recording& recording = *TapeAccess::recording(network);
  Parameters fed;
  for (const auto& [input, tensor] : feeds) {
    const Node& node = recording.nodes[recording.index_of(input, operation)];
    if (!is_input(node)) refuse("{}: only an input can be fed", operation);
    const bool flat = tensor.shape() == Shape{count_of(node.type.shape)};
    if (!fed.emplace(input.name(), flat ? tensor.reshape(node.type.shape) : tensor).second) {
      refuse(R"({}: the input "{}" is fed twice)", operation, input.name());
    }
  }
  return fed;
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
