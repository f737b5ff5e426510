// The definition of `exact`: each node's `value`, one after another.

#include <set>

#include "autodiff/ops/all.hpp"
#include "autodiff/schedule.hpp"
#include "core/host_memory.hpp"

namespace outlive {
namespace detail {
namespace {

using Role = ops::Given::Role;

bool is_input(const Node& node) {
  return given_in(node) != nullptr && given_in(node)->role == Role::input;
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

// The feeds by name, in the shapes of their inputs.
Parameters by_name(const Recording& recording, const std::vector<Feed>& feeds) {
  Parameters fed;
  for (const auto& [input, tensor] : feeds) {
    const Node& node = recording.nodes[recording.index_of(input, "interpret")];
    if (!is_input(node)) refuse("interpret: only an input can be fed");
    const bool flat = tensor.shape() == Shape{count_of(node.type.shape)};
    if (!fed.emplace(input.name(), flat ? tensor.reshape(node.type.shape) : tensor).second) {
      refuse(R"(interpret: the input "{}" is fed twice)", input.name());
    }
  }
  return fed;
}

Tensor value_of(const Node& node, std::span<const Tensor> operands) {
  return within_memory(
      [&] {
        return std::visit([&](const auto& op) { return op.value(operands, node.type); },
                          node.op->kind);
      },
      [&] {
        return text("{}: out of host memory for a result of {}", name_of(*node.op),
                    node.type.title());
      });
}

// The outputs, and then the values of the updates.
std::vector<Tensor> run(const Schedule& schedule, const Parameters& parameters,
                        const Parameters& fed) {
  const auto& nodes = schedule.recording.nodes;
  std::vector<NodeIndex> wanted = schedule.outputs;
  for (const auto& [target, value] : schedule.updates) wanted.push_back(value);

  // A value goes after its last use.
  const std::size_t end = schedule.nodes.empty() ? 0 : schedule.nodes.back() + 1;
  std::vector<std::uint32_t> uses(end);
  for (const NodeIndex index : wanted) ++uses[index];
  for (const NodeIndex index : schedule.nodes) {
    for (const NodeIndex input : nodes[index].inputs) ++uses[input];
  }

  std::vector<Tensor> values(end);
  std::vector<Tensor> operands;
  for (const NodeIndex index : schedule.nodes) {
    const Node& node = nodes[index];
    if (const ops::Given* given = given_in(node)) {
      values[index] = stored(is_input(node) ? fed : parameters, *given);
      continue;
    }
    for (const NodeIndex input : node.inputs) {
      operands.push_back(--uses[input] == 0 ? std::exchange(values[input], {}) : values[input]);
    }
    values[index] = value_of(node, operands);
    operands.clear();
  }
  for (const NodeIndex index : wanted) operands.push_back(values[index]);
  return operands;
}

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

}  // namespace detail

Parameters Network::parameters() const {
  Parameters initial;
  for (const auto& [name, index] : recording_->names) {
    const detail::Node& node = recording_->nodes[index];
    if (!detail::is_input(node)) initial.emplace(name, detail::given_in(node)->initial);
  }
  return initial;
}

void Network::check(const Parameters& parameters) const {
  for (const auto& [name, index] : recording_->names) {
    const detail::Node& node = recording_->nodes[index];
    if (!detail::is_input(node)) detail::stored(parameters, *detail::given_in(node));
  }
}

std::vector<std::string> Network::reads(const Entry& entry) const {
  std::vector<std::string> names;
  for (const detail::NodeIndex index : detail::Schedule(*this, entry, "reads").nodes) {
    const detail::Node& node = recording_->nodes[index];
    if (detail::given_in(node) != nullptr && !detail::is_input(node))
      names.push_back(detail::given_in(node)->title);
  }
  return names;
}

std::vector<Tensor> Network::interpret(const std::vector<Value>& outputs,
                                       const Parameters& parameters,
                                       const std::vector<Feed>& feeds) const {
  const Parameters fed = detail::by_name(*recording_, feeds);
  Entry entry{.outputs = outputs};
  for (const Feed& feed : feeds) entry.inputs.push_back(feed.input);
  return detail::run({*this, entry, "interpret"}, parameters, fed);
}

std::vector<Tensor> Network::interpret(const Entry& entry, Parameters& parameters,
                                       const std::vector<Feed>& feeds) const {
  std::vector<Tensor> results =
      detail::run({*this, entry, "interpret"}, parameters, detail::by_name(*recording_, feeds));
  for (std::size_t i = 0; i < entry.updates.size(); ++i) {
    parameters[entry.updates[i].target.name()] = results[entry.outputs.size() + i];
  }
  results.resize(entry.outputs.size());
  return results;
}

}  // namespace outlive
