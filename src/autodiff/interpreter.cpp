// The definition of `exact`: each node's `value`, one after another.

#include "autodiff/ops/all.hpp"
#include "autodiff/schedule.hpp"
#include "core/arithmetic_mode.hpp"
#include "core/host_memory.hpp"

namespace outlive {
namespace detail {
namespace {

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
  const StandardArithmetic standard;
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

}  // namespace

}  // namespace detail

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
  const Parameters fed = detail::by_name(*this, feeds, "interpret");
  Entry entry{.outputs = outputs};
  for (const Feed& feed : feeds) entry.inputs.push_back(feed.input);
  return detail::run({*this, entry, "interpret"}, parameters, fed);
}

std::vector<Tensor> Network::interpret(const Entry& entry, Parameters& parameters,
                                       const std::vector<Feed>& feeds) const {
  std::vector<Tensor> results = detail::run({*this, entry, "interpret"}, parameters,
                                            detail::by_name(*this, feeds, "interpret"));
  for (std::size_t i = 0; i < entry.updates.size(); ++i) {
    parameters[entry.updates[i].target.name()] = results[entry.outputs.size() + i];
  }
  results.resize(entry.outputs.size());
  return results;
}

}  // namespace outlive
