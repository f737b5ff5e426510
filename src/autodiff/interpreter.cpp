// The definition of the exact numerics: each node's `value`, one after another.

#include "autodiff/ops/all.hpp"
#include "autodiff/schedule.hpp"
#include "core/arithmetic_mode.hpp"
#include "core/host_memory.hpp"

namespace outlive {
namespace detail {
namespace {

// The values of a node's results. An op with one result has its type in `types`.
std::vector<Tensor> results_of(const Node& node, Tensors operands, std::span<const Type> types,
                               const Flags& wanted, Sizes& sizes, Numerics numerics) {
  const auto several = [&]<class Kind>(const Kind& op) -> std::vector<Tensor> {
    if constexpr (SeveralResults<Kind>)
      return op.values(operands, {types, wanted, sizes, numerics});
    return {};
  };
  return within_memory(
      [&] {
        return node.results > 0
                   ? std::visit(several, node.op->kind)
                   : std::vector{compute(*node.op, operands, types[0], sizes, numerics)};
      },
      [&] {
        return text("{}: out of host memory for a result of {}", name_of(*node.op),
                    types[0].title());
      });
}

// The outputs, and then the values of the updates. `given` supplies the nodes that have no inputs
// to compute from.
std::vector<Tensor> run(const Schedule& schedule, Sizes sizes, Numerics numerics,
                        const std::function<Tensor(NodeIndex)>& given) {
  const auto& nodes = schedule.recording.nodes;
  std::vector<NodeIndex> wanted = schedule.outputs;
  for (const auto& [target, value] : schedule.updates) wanted.push_back(value);

  // A value goes after its last use.
  std::vector<std::uint32_t> uses(nodes.size());
  for (const NodeIndex index : wanted) ++uses[index];
  for (const NodeIndex index : schedule.nodes) {
    for (const NodeIndex input : nodes[index].inputs) ++uses[input];
  }

  std::vector<Tensor> values(nodes.size());
  std::vector<Tensor> operands;
  std::vector<Type> types;
  for (const NodeIndex index : schedule.nodes) {
    const Node& node = nodes[index];
    if (std::holds_alternative<ops::Result>(node.op->kind)) continue;
    if (given_in(node) != nullptr) {
      values[index] = given(index);
      continue;
    }
    for (const NodeIndex input : node.inputs) {
      operands.push_back(--uses[input] == 0 ? std::exchange(values[input], {}) : values[input]);
    }
    const NodeIndex first = node.results > 0 ? index + 1 : index;
    for (NodeIndex at = first; at <= index + node.results; ++at)
      types.push_back(nodes[at].type.in(sizes));
    std::ranges::move(results_of(node, operands, types, schedule.wanted_of(index), sizes, numerics),
                      &values[first]);
    operands.clear();
    types.clear();
  }
  for (const NodeIndex index : wanted) operands.push_back(values[index]);
  return operands;
}

std::vector<Tensor> run(const Schedule& schedule, const Parameters& parameters, const Fed& fed,
                        Numerics numerics) {
  if (!is_exact(numerics))
    refuse("interpret: it computes in `exact` or `exact_tensor_core`, not in `{}`", numerics);
  const StandardArithmetic standard;
  return run(schedule, fed.sizes, numerics, [&](NodeIndex index) {
    const Node& node = schedule.recording.nodes[index];
    return stored(is_input(node) ? fed.tensors : parameters, *given_in(node), fed.sizes);
  });
}

}  // namespace

std::vector<Tensor> interpret(const Subgraph& graph, const Flags& wanted, Tensors inputs,
                              Sizes sizes, Numerics numerics) {
  const auto given = [&](NodeIndex index) {
    return inputs[std::ranges::find(graph.inputs, index) - graph.inputs.begin()];
  };
  return spread(run(Schedule(graph, wanted), std::move(sizes), numerics, given), wanted);
}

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
                                       const Parameters& parameters, const std::vector<Feed>& feeds,
                                       Numerics numerics) const {
  const detail::Fed fed = detail::by_name(*this, feeds, "interpret");
  Entry entry{.outputs = outputs};
  for (const Feed& feed : feeds) entry.inputs.push_back(feed.input);
  return detail::run({*this, entry, "interpret"}, parameters, fed, numerics);
}

std::vector<Tensor> Network::interpret(const Entry& entry, Parameters& parameters,
                                       const std::vector<Feed>& feeds, Numerics numerics) const {
  std::vector<Tensor> results = detail::run({*this, entry, "interpret"}, parameters,
                                            detail::by_name(*this, feeds, "interpret"), numerics);
  for (std::size_t i = 0; i < entry.updates.size(); ++i) {
    if (const Value& target = entry.updates[i].target; !detail::is_input(detail::node_of(target)))
      parameters[target.name()] = results[entry.outputs.size() + i];
  }
  results.resize(entry.outputs.size());
  return results;
}

}  // namespace outlive
