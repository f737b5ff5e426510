#include <set>

#include "autodiff/ops/all.hpp"
#include "autodiff/schedule.hpp"

namespace outlive::detail {
namespace {

// A constant up to this size is copied into a subgraph, where it can be folded. One of floats never
// is, since a derivative may be taken with respect to it.
constexpr std::int64_t max_copied_size = 4096;

Value placeholder(const Open& tape, std::string title, const ValueType& type) {
  return detail::apply(tape, ops::Given{ops::Given::Role::input, std::move(title), type, {}});
}

// Copies the nodes from `first` on into a recording of their own.
class Extraction {
 public:
  Extraction(const Open& tape, NodeIndex first) : tape_(tape), first_(first) {}

  void add_parameter(const Value& outer) { parameters_.push_back(input_for(outer)); }

  void capture(NodeIndex index) {
    if (copies_.contains(index)) return;
    const Node& node = tape_->nodes[index];
    const Value outer = TapeAccess::value(tape_, index);
    if (is_cheap_source(node)) {
      for (const NodeIndex giver : node.sizes) capture(giver);
      copies_[index] = append_all(own_, node.op, {})[0];
      return;
    }
    const NodeIndex input = input_for(outer);
    captures_.push_back(input);
    captured_.push_back(outer);
    if (std::holds_alternative<ops::GiveExtent>(node.op->kind))
      copies_[index] = append_all(own_, node.op, std::array{copies_[index]})[0];
  }

  Traced finish(const Values& outputs, std::string_view operation) && {
    for (const NodeIndex index : needed_for(outputs, operation)) {
      const Node& node = tape_->nodes[index];
      if (index < first_ || given_in(node) != nullptr) {
        capture(index);
      } else if (!copies_.contains(index)) {
        copy(index);
      }
    }
    Subgraph graph{own_, chained(parameters_, captures_), {}};
    for (const Value& output : outputs)
      graph.outputs.push_back(TapeAccess::index(copies_.at(TapeAccess::index(output))));
    own_->open = false;
    return {std::move(graph), std::move(captured_)};
  }

 private:
  static bool is_cheap_source(const Node& node) {
    if (is_float(node.type.dtype)) return false;
    const bool large = std::holds_alternative<ops::Constant>(node.op->kind) &&
                       count_of(node.type.shape).most() > max_copied_size;
    return node.inputs.empty() && node.results == 0 && given_in(node) == nullptr && !large;
  }

  NodeIndex input_for(const Value& outer) {
    for (const NodeIndex giver : node_of(outer).sizes) capture(giver);
    const Value own = placeholder(own_, std::to_string(own_->nodes.size()), type_of(outer));
    copies_[TapeAccess::index(outer)] = own;
    return TapeAccess::index(own);
  }

  std::set<NodeIndex> needed_for(const Values& outputs, std::string_view operation) const {
    std::set<NodeIndex> needed;
    std::vector<NodeIndex> open;
    for (const Value& output : outputs) open.push_back(tape_->index_of(output, operation));
    while (!open.empty()) {
      const NodeIndex index = open.back();
      open.pop_back();
      if (!needed.insert(index).second || index < first_) continue;
      open = chained(std::move(open), tape_->nodes[index].inputs, tape_->nodes[index].sizes);
    }
    return needed;
  }

  void copy(NodeIndex index) {
    const Node& node = tape_->nodes[index];
    Values inputs;
    for (const NodeIndex input : node.inputs) inputs.push_back(copies_.at(input));
    NodeIndex next = node.results > 0 ? index + 1 : index;
    for (const Value& result : append_all(own_, node.op, inputs)) copies_[next++] = result;
  }

  const Open& tape_;
  NodeIndex first_;
  Open own_ = std::make_shared<Recording>();
  std::map<NodeIndex, Value> copies_;
  std::vector<NodeIndex> parameters_;
  std::vector<NodeIndex> captures_;
  Values captured_;
};

}  // namespace

std::vector<ValueType> Subgraph::output_types() const {
  std::vector<ValueType> types;
  types.reserve(outputs.size());
  for (const NodeIndex index : outputs) types.push_back(recording->nodes[index].type);
  return types;
}

Traced trace(const Open& tape, std::string_view operation, Types parameters,
             const TapeFunction& function, const Values& captured) {
  if (!tape || !tape->open) refuse("{}: the tape is finished", operation);
  Extraction extraction(tape, static_cast<NodeIndex>(tape->nodes.size()));
  Values arguments;
  for (const ValueType& type : parameters) {
    arguments.push_back(
        placeholder(tape, text("an argument of a function given to {}", operation), type));
    extraction.add_parameter(arguments.back());
  }
  for (const Value& value : captured) extraction.capture(TapeAccess::index(value));

  // An extent that the function gives must not outlast it.
  const auto givers = tape->givers;
  const Values outputs = function(arguments);
  tape->givers = givers;
  return std::move(extraction).finish(outputs, operation);
}

Values replay(const Open& tape, const Subgraph& graph, const Values& inputs) {
  const auto& nodes = graph.recording->nodes;
  Values copies(nodes.size());
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) copies[graph.inputs[i]] = inputs[i];
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    if (copies[index].valid()) continue;
    Values operands;
    for (const NodeIndex input : nodes[index].inputs) operands.push_back(copies[input]);
    std::ranges::move(append_all(tape, nodes[index].op, operands),
                      &copies[nodes[index].results > 0 ? index + 1 : index]);
  }
  Values outputs;
  for (const NodeIndex index : graph.outputs) outputs.push_back(copies[index]);
  return outputs;
}

Values pull_through(const Open& tape, const Subgraph& graph, Values inputs,
                    const Values& cotangents, const Flags& wanted) {
  Values varied;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (wanted[i])
      varied.push_back(inputs[i] = detail::apply(tape, ops::Identity(), {&inputs[i], 1}));
  }
  const Values outputs = replay(tape, graph, inputs);
  Values seeded;
  Values seeds;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!cotangents[i].valid()) continue;
    seeded.push_back(outputs[i]);
    seeds.push_back(cotangents[i]);
  }
  return spread(vjp(seeded, varied, seeds), wanted);
}

Flags inputs_needed(const Subgraph& graph, const Flags& wanted) {
  const Schedule schedule(graph, wanted);
  Flags needed;
  for (const NodeIndex input : graph.inputs) needed.push_back(schedule.needed[input]);
  return needed;
}

void require_same_types(std::string_view operation, std::string_view first, Types a,
                        std::string_view second, Types b) {
  if (std::ranges::equal(a, b)) return;
  const auto listed = [](Types types) {
    std::string all;
    for (const ValueType& type : types) all += (all.empty() ? "" : ", ") + type.title();
    return '(' + all + ')';
  };
  refuse("{}: {} {}, but {} {}", operation, first, listed(a), second, listed(b));
}

}  // namespace outlive::detail
