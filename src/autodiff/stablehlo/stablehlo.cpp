// A schedule in StableHLO, with the ops that have several results or subgraphs.

#include <unordered_map>

#include <outlive/stablehlo.hpp>

#include "autodiff/ops/all.hpp"
#include "autodiff/schedule.hpp"
#include "autodiff/stablehlo/elementwise.hpp"
#include "autodiff/stablehlo/translation.hpp"
#include "core/arithmetic_mode.hpp"
#include "core/quoting.hpp"

namespace outlive {
namespace detail::mlir {
namespace {

using Names = std::vector<Name>;
using Named = std::unordered_map<NodeIndex, Name>;

Type fixed(const ValueType& type) { return {type.dtype, type.shape.value()}; }

// `names` has the given nodes, and gets all others.
void add_nodes(Block& block, const Schedule& schedule, Named& names);

Names add_subgraph(Block& block, const Subgraph& graph, const Flags& wanted,
                   std::span<const Name> inputs) {
  const Schedule schedule(graph, wanted);
  Named names;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) names[graph.inputs[i]] = inputs[i];
  add_nodes(block, schedule, names);
  Names outputs;
  for (const NodeIndex index : schedule.outputs) outputs.push_back(names.at(index));
  return outputs;
}

// Each gives a name for every result, and an empty one for some that are not wanted.
struct Several {
  Names operator()(const OneOf<ops::CustomAll, ops::Barrier> auto& /*op*/) const {
    return part_of(in, 0, types.size());
  }

  Names operator()(const ops::Sort& op) const {
    const Shape& shape = in[0].type.shape;
    const std::size_t last = shape.size() - 1;
    const std::array whole{in[0].type, Type{DType::i64, shape}};
    const Name positions = block.add("iota", {}, whole[1], text("iota_dimension = {} : i64", last));
    const Type key{whole[0].dtype, {}};
    const Type position{DType::i64, {}};
    const auto precedes = [&](std::span<const Name> pair) {
      const Name& a = pair[op.descending ? 1 : 0];
      const Name& b = pair[op.descending ? 0 : 1];
      const Name less = compare(block, "LT", a, b);
      const Name only_b_is_nan =
          block.add("and", {compare(block, "EQ", a, a), compare(block, "NE", b, b)}, less.type);
      return Names{block.add("or", {less, only_b_is_nan}, less.type)};
    };
    Names sorted = block.add_all("sort", std::array{in[0], positions}, whole,
                                 text("dimension = {} : i64, is_stable = true", last),
                                 block.region(std::array{key, key, position, position}, precedes));
    for (Name& each : sorted) each = block.slice(each, last, 0, types[0].shape[last]);
    return sorted;
  }

  Names operator()(const ops::If& op) const {
    const auto branch = [&](const Subgraph& graph) {
      return block.region({}, [&](std::span<const Name> /*none*/) {
        return add_subgraph(block, graph, wanted, in.subspan(1));
      });
    };
    const std::string first = branch(op.branches[0]);
    return spread(block.add_all("if", in.first(1), flagged(types, wanted), {},
                                first + ", " + branch(op.branches[1])),
                  wanted);
  }

  Names operator()(const ops::While& op) const {
    const Flags live = op.live_outputs(wanted);
    const Names initial = flagged(in, live);
    std::vector<Type> carried;
    for (const Name& each : initial) carried.push_back(each.type);
    const std::string test =
        block.region(carried, [](std::span<const Name> state) { return Names{state[0]}; });
    const std::string body = block.region(carried, [&](std::span<const Name> state) {
      const Names given = part_of(spread(part_of(state, 0), live), 1);
      return add_subgraph(block, op.body, live, chained(given, in.subspan(live.size())));
    });
    return part_of(spread(block.add_all("while", initial, carried, {}, test + ", " + body), live),
                   1);
  }

  Names operator()(const ops::Kernel& op) const {
    return block.add_all("custom_call", in, types, "call_target_name = " + op.attributes());
  }

  Names operator()(const ops::WhilePullback& /*op*/) const { ops::WhilePullback::refuse_reverse(); }
  Names operator()(const OneResult auto& /*op*/) const { return {}; }

  Block& block;
  std::span<const Name> in;
  std::span<const Type> types;
  const Flags& wanted;
};

void add_nodes(Block& block, const Schedule& schedule, Named& names) {
  const auto& nodes = schedule.recording.nodes;
  for (const NodeIndex index : schedule.nodes) {
    if (names.contains(index)) continue;
    const Node& node = nodes[index];
    Names operands;
    for (const NodeIndex input : node.inputs)
      operands.push_back(schedule.needed[input] ? names.at(input) : Name());
    if (node.results == 0) {
      names[index] = translate(block, *node.op, operands, fixed(node.type));
      continue;
    }
    std::vector<Type> types;
    for (NodeIndex i = 1; i <= node.results; ++i) types.push_back(fixed(nodes[index + i].type));
    const Flags wanted = schedule.wanted_of(index);
    for (NodeIndex next = index;
         const Name& result : std::visit(Several{block, operands, types, wanted}, node.op->kind))
      names[++next] = result;
  }
}

}  // namespace
}  // namespace detail::mlir

std::string stablehlo(const Network& network, const Entry& entry) {
  namespace mlir = detail::mlir;
  using detail::text;
  const detail::StandardArithmetic standard;
  const detail::Schedule schedule(network, entry, "stablehlo");
  const auto& nodes = schedule.recording.nodes;
  const auto extend = [](std::string& list, const std::string& item) {
    list += (list.empty() ? "" : ", ") + item;
  };

  std::vector<detail::NodeIndex> given;
  for (const std::string& name : network.reads(entry))
    given.push_back(schedule.recording.names.at(name));
  given.insert(given.end(), schedule.inputs.begin(), schedule.inputs.end());
  mlir::Named names;
  std::string arguments;
  for (const detail::NodeIndex index : given) {
    const mlir::Name argument{text("%arg{}", names.size()), mlir::fixed(nodes[index].type)};
    names.emplace(index, argument);
    extend(arguments,
           text("{}: {} {{outlive.name = {}}}", argument.id, mlir::spelled(argument.type),
                detail::quoted_in_hex(detail::given_in(nodes[index])->title)));
  }

  mlir::Block block;
  mlir::add_nodes(block, schedule, names);

  std::vector<detail::NodeIndex> results = schedule.outputs;
  for (const auto& [target, value] : schedule.updates) results.push_back(value);
  std::string ids;
  std::string types;
  for (const detail::NodeIndex index : results) {
    extend(ids, names.at(index).id);
    extend(types, mlir::spelled(names.at(index).type));
  }
  return text(
      "module @outlive {{\n  func.func public @main({}) -> ({}) {{\n{}    \"func.return\"({}) : "
      "({}) -> ()\n  }}\n}}\n",
      arguments, types, block.lines(), ids, types);
}

}  // namespace outlive
