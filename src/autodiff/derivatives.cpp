#include "autodiff/ops/all.hpp"

namespace outlive {
namespace {

using detail::NodeIndex;
using detail::refuse;
using detail::TapeAccess;
using detail::Values;
namespace ops = detail::ops;

void require_matching(std::string_view operation, const char* what,
                      const std::vector<Value>& values, const std::vector<Value>& directions) {
  if (values.size() != directions.size()) {
    refuse("{}: it needs {} {}s, but was given {}", operation, values.size(), what,
           directions.size());
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const detail::ValueType& type = detail::node_of(values[i]).type;
    if (const detail::ValueType& other = detail::node_of(directions[i]).type; other != type) {
      refuse("{}: {} {} must be {}, not {}", operation, what, i, type.title(), other.title());
    }
  }
}

std::vector<Value> pull_back(std::string_view operation, const std::vector<Value>& outputs,
                             const std::vector<Value>& inputs,
                             const std::vector<Value>& cotangents);

// One sweep from the outputs back to the inputs. It looks only at the nodes between them.
class Sweep {
 public:
  Sweep(const detail::Open& tape, const Values& outputs, const Values& inputs,
        std::string_view operation)
      : tape_(tape), operation_(operation), first_(static_cast<NodeIndex>(tape->nodes.size())) {
    NodeIndex last = 0;
    for (const Value& input : inputs) first_ = std::min(first_, index_of_float(input));
    for (const Value& end : detail::chained(inputs, outputs))
      last = std::max(last, index_of_float(end));
    visits_.resize(last + 1 - first_);
    for (const Value& input : inputs) visit_of(TapeAccess::index(input)).active = true;
    for (NodeIndex index = first_; index <= last; ++index) {
      const detail::Node& node = tape->nodes[index];
      if ((detail::is_float(node.type.dtype) || node.results > 0) &&
          std::ranges::any_of(node.inputs, [&](NodeIndex input) { return is_active(input); })) {
        visit_of(index).active = true;
      }
    }
  }

  void seed(const Value& output, const Value& cotangent) {
    const Value own = at(tape_->index_of(cotangent, operation_));
    if (!is_active(TapeAccess::index(output))) return;
    add(TapeAccess::index(output), own);
    walk_from(TapeAccess::index(output));
  }

  void run() {
    for (; !order_.empty(); order_.pop_back()) pull_back_node(order_.back());
  }

  Value result_for(const Value& input) {
    const Value& found = visit_of(TapeAccess::index(input)).cotangent;
    return found.valid() ? found : filled(at(0), input.dtype(), input.extents());
  }

 private:
  struct Visit {
    bool active = false;  // It depends on an input.
    bool seen = false;
    Value cotangent;
  };

  Value at(NodeIndex index) const { return TapeAccess::value(tape_, index); }
  Visit& visit_of(NodeIndex index) { return visits_[index - first_]; }
  bool is_active(NodeIndex index) const {
    return index >= first_ && index - first_ < visits_.size() && visits_[index - first_].active;
  }

  NodeIndex index_of_float(const Value& value) const {
    const NodeIndex index = tape_->index_of(value, operation_);
    detail::require_among(operation_, tape_->nodes[index].type, detail::float_dtypes);
    return index;
  }

  // Depth first, so that the order in which cotangents are added follows from the expression alone.
  // That of the tape would not do: C++ may record the two sides of `a * b` either way round.
  void walk_from(NodeIndex output) {
    std::vector<std::pair<NodeIndex, std::size_t>> path;  // With how many inputs have been seen.
    const auto enter = [&](NodeIndex index) {
      if (is_active(index) && !std::exchange(visit_of(index).seen, true))
        path.emplace_back(index, 0);
    };
    for (enter(output); !path.empty();) {
      auto& [index, done] = path.back();
      const detail::Node& node = tape_->nodes[index];
      const auto* composite = std::get_if<ops::Composite>(&node.op->kind);
      if (composite != nullptr && composite->gradient_for) higher_order_ = true;
      if (done < (composite != nullptr ? 1 : node.inputs.size())) {
        enter(node.inputs[done++]);
      } else {
        order_.push_back(index);
        path.pop_back();
      }
    }
  }

  void add(NodeIndex index, const Value& term) {
    if (!term.valid()) return;
    const NodeIndex made = tape_->index_of(term, operation_);
    if (const auto& wanted = tape_->nodes[index].type; tape_->nodes[made].type != wanted) {
      refuse("{}: a rule gave {} for an input of {}", operation_, tape_->nodes[made].type.title(),
             wanted.title());
    }
    Value& sum = visit_of(index).cotangent;
    sum = sum.valid() ? sum + at(made) : at(made);
  }

  void pull_back_node(NodeIndex index) {
    const detail::Node& node = tape_->nodes[index];  // Appending to a deque moves nothing.
    if (std::holds_alternative<ops::Result>(node.op->kind)) return;
    detail::Pullbacks asked;
    for (NodeIndex result = node.results > 0 ? index + 1 : index; result <= index + node.results;
         ++result) {
      asked.outputs.push_back(at(result));
      asked.cotangents.push_back(is_active(result) ? visit_of(result).cotangent : Value());
    }
    if (std::ranges::none_of(asked.cotangents, &Value::valid)) return;
    for (const NodeIndex input : node.inputs) {
      asked.inputs.push_back(at(input));
      asked.wanted.push_back(is_active(input));
    }
    const Values terms =
        std::visit([&](const auto& op) { return terms_of(op, asked); }, node.op->kind);
    for (std::size_t which = 0; which < std::min(terms.size(), node.inputs.size()); ++which) {
      if (asked.wanted[which]) add(node.inputs[which], terms[which]);
    }
  }

  template <class Kind>
  static Values terms_by_rule(const Kind& op, const detail::Pullbacks& asked) {
    Values terms(asked.inputs.size());
    for (std::size_t which = 0; which < terms.size(); ++which) {
      if (asked.wanted[which])
        terms[which] = op.derivative({asked.inputs, asked.outputs[0], asked.cotangents[0], which});
    }
    return terms;
  }

  template <class Kind>
  Values terms_of(const Kind& op, const detail::Pullbacks& asked) const {
    if constexpr (detail::SeveralResults<Kind>) {
      return op.derivatives(asked);
    } else {
      return terms_by_rule(op, asked);
    }
  }

  // The gradients of a composite are composites again, for a backend to serve. A derivative of
  // those reaches into the decomposition from the side, so it takes composites as their parts.
  Values terms_of(const ops::Composite& op, const detail::Pullbacks& asked) const {
    const Values operands = detail::part_of(asked.inputs, 1);
    Values varied;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (asked.wanted[1 + i]) varied.push_back(operands[i]);
    }
    if (higher_order_ || varied.empty()) return terms_by_rule(op, asked);
    const Value cotangent = detail::apply(ops::Identity(), {asked.cotangents[0]});
    const Values found = pull_back(operation_, {asked.inputs[0]}, varied, {cotangent});
    Values terms(asked.inputs.size());
    ops::Composite gradient = op;
    for (std::size_t i = 0, next = 0; i < operands.size(); ++i) {
      if (!asked.wanted[1 + i]) continue;
      gradient.gradient_for = i;
      terms[1 + i] = detail::apply(
          tape_, gradient, detail::chained(Values{found[next++]}, operands, Values{cotangent}));
    }
    return terms;
  }

  detail::Open tape_;
  std::string_view operation_;
  NodeIndex first_;
  std::vector<Visit> visits_;     // Of the nodes from `first_` on.
  std::vector<NodeIndex> order_;  // Each active node after its inputs.
  bool higher_order_ = false;     // It passes through the gradient of a composite.
};

const detail::Open& tape_among(std::string_view operation, std::vector<Value>& all,
                               const std::vector<Value>& more) {
  all.insert(all.end(), more.begin(), more.end());
  return detail::tape_of(all, operation);
}

std::vector<Value> pull_back(std::string_view operation, const std::vector<Value>& outputs,
                             const std::vector<Value>& inputs,
                             const std::vector<Value>& cotangents) {
  if (inputs.empty()) return {};
  std::vector<Value> all = cotangents;
  Sweep sweep(tape_among(operation, all, inputs), outputs, inputs, operation);
  for (std::size_t i = 0; i < outputs.size(); ++i) sweep.seed(outputs[i], cotangents[i]);
  sweep.run();
  std::vector<Value> results;
  results.reserve(inputs.size());
  for (const Value& input : inputs) results.push_back(sweep.result_for(input));
  return results;
}

}  // namespace

Value grad(const Value& output, const Value& input) {
  return grad(output, std::vector{input}).front();
}

std::vector<Value> grad(const Value& output, const std::vector<Value>& inputs) {
  if (detail::count_of(output.extents()) != 1)
    refuse("grad: the output must have one element, but is {}; vjp takes any", output.extents());
  std::vector<Value> all{output};
  const Value beside = TapeAccess::value(tape_among("grad", all, inputs), 0);
  return pull_back("grad", {output}, inputs, {filled(beside, output.dtype(), output.extents(), 1)});
}

std::vector<Value> vjp(const std::vector<Value>& outputs, const std::vector<Value>& inputs,
                       const std::vector<Value>& cotangents) {
  require_matching("vjp", "cotangent", outputs, cotangents);
  return pull_back("vjp", outputs, inputs, cotangents);
}

// A pullback is linear in its cotangents, and its own pullback is therefore the pushforward. So an
// op needs one rule, and what the first sweep appends is never computed.
std::vector<Value> jvp(const std::vector<Value>& outputs, const std::vector<Value>& inputs,
                       const std::vector<Value>& tangents) {
  require_matching("jvp", "tangent", inputs, tangents);
  std::vector<Value> all = tangents;
  const Value beside = TapeAccess::value(tape_among("jvp", all, outputs), 0);
  std::vector<Value> placeholders;
  placeholders.reserve(outputs.size());
  for (const Value& output : outputs)
    placeholders.push_back(filled(beside, output.dtype(), output.extents()));
  return pull_back("jvp", pull_back("jvp", outputs, inputs, placeholders), placeholders, tangents);
}

Value stop_gradient(const Value& x) { return detail::apply(detail::ops::Custom(), {x}); }

Value with_derivative(const Value& output, const std::vector<Value>& inputs, Rule rule) {
  if (!rule) refuse("with_derivative: the rule is empty");
  std::vector<Value> all{output};
  const detail::Open& tape = tape_among("with_derivative", all, inputs);
  return detail::apply(tape, detail::ops::Custom{std::move(rule)}, all);
}

}  // namespace outlive
