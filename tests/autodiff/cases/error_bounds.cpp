// A running error analysis. Each node is recorded again in f64, beside a bound on its error: what
// its operands' errors can do to it, plus its own roundings. No term of a higher order is dropped.

#include "autodiff/cases/error_bounds.hpp"

#include <limits>

#include "autodiff/ops/all.hpp"
#include "support/operands.hpp"

namespace outlive::test {
namespace {

namespace ops = detail::ops;
using detail::is_float;
using detail::Node;
using detail::NodeIndex;
using detail::Primitive;
using detail::TapeAccess;
using Values = std::vector<Value>;

constexpr double unknown = std::numeric_limits<double>::infinity();

// A true value and the bound on its error. Only floats are widened, but every error is an f64.
struct Range {
  Value value;
  Value error;
};

template <class... Kinds>
bool is(const Node& node) {
  return (std::holds_alternative<Kinds>(node.op->kind) || ...);
}

template <class Kind>
const Kind* if_is(const Node& node) {
  return std::get_if<Kind>(&node.op->kind);
}

Value wide(const Value& x) { return cast(x, DType::f64); }

Range exactly(const Value& x) {
  return {is_float(x.dtype()) ? wide(x) : x, filled(x, DType::f64, x.extents())};
}

// The node's op on other operands, which no public function offers.
Value record(const Node& node, DType dtype, const Value& beside, const Values& operands) {
  const detail::Open& tape = TapeAccess::recording(beside);
  Node copy{node.op, {}, {dtype, node.type.shape}, node.results};
  for (const Value& operand : operands) copy.inputs.push_back(TapeAccess::index(operand));
  tape->nodes.push_back(std::move(copy));
  return TapeAccess::value(tape, static_cast<NodeIndex>(tape->nodes.size() - 1));
}

// That of f64 leaves room for the roundings of the analysis itself.
double roundoff(DType dtype) { return std::max(unit_roundoff(dtype), 0x1p-48); }
double working_roundoff(DType dtype) { return std::min(roundoff(dtype), 0x1p-24); }

// After `count` roundings to a dtype, each by way of f32. A GPU may flush an f32 to zero.
Range rounded(const Range& x, DType dtype, double count = 1) {
  if (!is_float(dtype)) return x;
  const Value fits = equal(x.error, 0) & equal(wide(cast(x.value, dtype)), x.value);
  const double share = roundoff(dtype) + (size_of(dtype) == 2 ? 2 * working_roundoff(dtype) : 0);
  const double underflow = dtype == DType::f16 ? 0x1p-25 : 0x1p-126;
  return {x.value,
          x.error + where(fits, 0, count * share * (abs(x.value) + x.error) + count * underflow)};
}

// What is not finite is so on purpose, as the score of a hidden key is. For any other value, an
// error that came out as a NaN is unknown.
Range settled(const Range& x) {
  const Value error = where(equal(x.error, x.error), x.error, unknown);
  if (x.value.dtype() == DType::boolean) return {x.value, minimum(error, 1)};
  return {x.value, where(abs(wide(x.value)) < unknown, error, 0)};
}

// The most that a function changes within its operands' errors, if it is monotonic in each.
Value at_corners(const std::function<Value(const Values&)>& function, std::span<const Range> in,
                 const Value& value) {
  Value most = filled(value, DType::f64, value.extents());
  for (unsigned corner = 0; corner < 1U << in.size(); ++corner) {
    Values moved;
    for (const Range& x : in)
      moved.push_back((corner >> moved.size() & 1) != 0 ? x.value + x.error : x.value - x.error);
    most = maximum(most, abs(wide(function(moved)) - wide(value)));
  }
  return most;
}

// Without a rule, a result is exact if all of its operands are.
Value unless_exact(std::span<const Range> in, const Value& value) {
  Value inexact = filled(value, DType::boolean, {});
  for (const Range& x : in) {
    const bool alike = x.error.extents() == value.extents();
    inexact = inexact | (alike ? x.error > 0 : sum(x.error) > 0);
  }
  return where(inexact, unknown, filled(value, DType::f64, value.extents()));
}

// What the operands' errors can do to an elementwise function.
Value propagated(const Node& node, std::span<const Range> in, const Value& value) {
  const Range& a = in.front();
  const Range& b = in.back();
  const auto by_corners = [&] {
    return at_corners([&](const Values& x) { return record(node, value.dtype(), value, x); }, in,
                      value);
  };
  switch (if_is<ops::Elementwise>(node)->function) {
    case Primitive::same:
    case Primitive::negate:
    case Primitive::abs:
    case Primitive::sin:
    case Primitive::cos: return a.error;
    case Primitive::add:
    case Primitive::subtract: return a.error + b.error;
    case Primitive::multiply:
      return abs(wide(a.value)) * b.error + a.error * (abs(wide(b.value)) + b.error);
    case Primitive::divide: return where(abs(b.value) > b.error, by_corners(), unknown);
    case Primitive::where:
      return where(a.error > 0,
                   abs(wide(in[1].value) - wide(b.value)) + maximum(in[1].error, b.error),
                   where(a.value, in[1].error, b.error));
    case Primitive::equal: {
      const Value both = node.inputs[0] == node.inputs[1] ? a.error * 0 : a.error + b.error;
      return wide((both > 0) & (abs(wide(a.value) - wide(b.value)) <= both));
    }
    case Primitive::remainder: return unless_exact(in, value);
    default: return is_float(a.value.dtype()) ? by_corners() : unless_exact(in, value);
  }
}

// An elementwise function's own error. An ulp is at most two unit roundoffs.
Range computed(const Node& node, const Range& operand, const Range& y) {
  const DType dtype = node.type.dtype;
  const auto within = [&](const Term& ulps, double absolute = 0) {
    const Value own = 2 * working_roundoff(dtype) * ((abs(y.value) + y.error) * ulps + absolute);
    return rounded({y.value, y.error + own}, dtype);
  };
  if (!is_float(dtype)) return y;
  switch (if_is<ops::Elementwise>(node)->function) {
    case Primitive::same:
    case Primitive::where:
    case Primitive::negate:
    case Primitive::abs:
    case Primitive::maximum:
    case Primitive::minimum:
    case Primitive::floor:
    case Primitive::round: return y;
    case Primitive::add:
    case Primitive::subtract:
    case Primitive::multiply:
    case Primitive::remainder:
    case Primitive::floor_divide: return rounded(y, dtype);
    case Primitive::exp: return within(2.5 + 1.173 * minimum(abs(operand.value), 1000));
    case Primitive::tanh: return within(2.5, 4);
    default: return within(2.5);
  }
}

Range converted(const Range& x, DType from, DType to) {
  if (to == DType::boolean || !is_float(x.value.dtype())) {
    const Range y{exactly(cast(x.value, is_float(to) ? DType::f64 : to)).value,
                  is_float(to) ? x.error : where(x.error > 0, unknown, x.error)};
    return rounded(y, to);
  }
  if (!is_float(to)) {
    const auto narrow = [&](const Values& in) { return cast(in[0], to); };
    return {narrow({x.value}), at_corners(narrow, {&x, 1}, narrow({x.value}))};
  }
  // Nothing keeps more digits than an f64, so its rounding is never left out.
  const Value value =
      from == DType::f64 ? where(equal(x.error, 0), wide(cast(x.value, to)), x.value) : x.value;
  return rounded({value, x.error}, to);
}

// How an op combines elements, if it does.
std::optional<Primitive> combination_of(const Node& node) {
  if (const auto* op = if_is<ops::Cumulative>(node)) return op->combine;
  if (const auto* op = if_is<ops::Scatter>(node)) return op->combine;
  if (const auto* op = if_is<ops::Pool>(node))
    return op->greatest ? Primitive::maximum : Primitive::add;
  if (is<ops::Extreme>(node)) return Primitive::maximum;
  if (is<ops::Sum, ops::Matmul, ops::Convolution>(node)) return Primitive::add;
  return std::nullopt;
}

// An op that moves or combines the elements of whole arrays.
class ArrayOp {
 public:
  ArrayOp(const Node& node, std::span<const Range> in) : node_(node), in_(in) {}

  // `share` is a further error, as a share of the sum of its terms' sizes.
  Range result(double share) const {
    const Value value = on([](const Range& x) { return x.value; });
    const Range y = combined(value, share);
    return {value, indexed_ ? where(sum(in_[1].error) > 0, unknown, y.error) : y.error};
  }

 private:
  Value on(const std::function<Value(const Range&)>& part) const {
    Values operands;
    for (const Range& x : in_)
      operands.push_back(indexed_ && operands.size() == 1 ? x.value : part(x));
    return record(node_, operands[0].dtype(), operands[0], operands);
  }

  Range combined(const Value& value, double share) const {
    const std::optional<Primitive> combine = combination_of(node_);
    const auto errors = [&] { return on([](const Range& x) { return x.error; }); };
    if (!combine) return {value, errors()};
    if (combine != Primitive::add && combine != Primitive::multiply) {
      // One of these is the greatest error, and the other the least. With no term, one is -inf.
      const Value one = errors();
      const Value other = -on([](const Range& x) { return -x.error; });
      return {value, where(minimum(one, other) < 0, 0, maximum(one, other))};
    }

    // It is a polynomial without a negative coefficient, so it changes most where all signs agree.
    const Value least = on([](const Range& x) { return abs(wide(x.value)); });
    const Value most = on([](const Range& x) { return abs(wide(x.value)) + x.error; });
    if (!is_float(value.dtype())) return {value, most - least};
    const Value steps =
        combine == Primitive::multiply
            ? filled(value, DType::f64, {}, in_[0].value.size())
            : on([](const Range& x) { return filled(x.error, DType::f64, x.error.extents(), 1); });
    const Value own = (roundings(steps) * working_roundoff(node_.type.dtype) + share) * most;
    return settled(rounded({value, most - least + own}, node_.type.dtype));
  }

  // Tensor cores cut where others round. A long `sum` is a tree, and at most 300 additions deep.
  Value roundings(const Value& terms) const {
    if (is<ops::Matmul, ops::Convolution>(node_)) return 2 * (terms + 6);
    return is<ops::Sum>(node_) ? minimum(terms, 300) : terms;
  }

  const Node& node_;
  std::span<const Range> in_;
  bool indexed_ = is<ops::Gather, ops::Scatter, ops::Store>(node_);
};

class Analysis {
 public:
  Analysis(const detail::Recording& recording, Value beside)
      : nodes_(recording.nodes), beside_(std::move(beside)) {
    for (const Node& node : nodes_) {
      const auto* composite = if_is<ops::Composite>(node);
      if (composite != nullptr && composite->function == ops::Composite::Function::attention)
        mark(node.inputs[0], node);
    }
  }

  void give(NodeIndex index, const Range& range) { known_[index] = {range}; }

  Range of(NodeIndex index) {
    const Node& node = nodes_[index];
    if (const auto* result = if_is<ops::Result>(node))
      return results_of(node.inputs[0])[result->which];
    return results_of(index)[0];
  }

 private:
  // Notes which attention each node of a decomposition belongs to.
  void mark(NodeIndex index, const Node& attention) {
    if (std::ranges::count(std::span(attention.inputs).subspan(1), index) > 0 ||
        !attentions_.emplace(index, &attention).second)
      return;
    for (const NodeIndex input : nodes_[index].inputs) mark(input, attention);
  }

  const std::vector<Range>& results_of(NodeIndex index) {
    if (known_.contains(index)) return known_[index];
    const Node& node = nodes_[index];
    if (is<ops::Identity, ops::Custom, ops::Composite>(node))
      return known_[index] = {of(node.inputs[0])};
    std::vector<Range> in;
    in.reserve(node.inputs.size());
    for (const NodeIndex input : node.inputs) in.push_back(of(input));
    return known_[index] = node.results > 0 ? several(index, in) : std::vector{single(index, in)};
  }

  Range single(NodeIndex index, std::vector<Range> in) {
    const Node& node = nodes_[index];
    const DType dtype = node.type.dtype;
    Values values;
    for (const Range& x : in) values.push_back(x.value);
    if (is<ops::Constant, ops::Filled, ops::Arange, ops::Uniform, ops::ReadExtent>(node))
      return exactly(record(node, dtype, beside_, values));
    const DType from = nodes_[node.inputs.at(0)].type.dtype;
    if (is<ops::Convert>(node)) return settled(converted(in[0], from, dtype));
    if (is<ops::Bitcast>(node)) {
      const Value value = exactly(bitcast(cast(values[0], from), dtype)).value;
      return {value, unless_exact(in, value)};
    }
    if (is<ops::Elementwise>(node)) {
      const Value value = record(node, is_float(dtype) ? DType::f64 : dtype, beside_, values);
      return settled(computed(node, in[0], {value, propagated(node, in, value)}));
    }
    if (!is<ops::Matmul>(node) || !attentions_.contains(index)) return ArrayOp(node, in).result(0);

    // A fused kernel rounds the factors of attention's products to the operands' dtype, with a sum
    // of weights that are so rounded, and an exponential that is as coarse. Its gradient starts
    // from the rounded result.
    const Node& attention = *attentions_[index];
    for (Range& x : in) x = rounded(x, attention.type.dtype, 3);
    const bool backward = if_is<ops::Composite>(attention)->gradient_for.has_value();
    return ArrayOp(node, in).result(backward ? 4 * roundoff(attention.type.dtype) : 0);
  }

  std::vector<Range> several(NodeIndex index, const std::vector<Range>& in) {
    const Node& node = nodes_[index];
    if (is<ops::CustomAll, ops::Barrier>(node)) return in;
    if (const auto* op = if_is<ops::If>(node)) {
      const auto branch = [&](std::size_t which) {
        return [&, which] { return through(op->branches.at(which), std::span(in).subspan(1)); };
      };
      return paired(cond(in[0].value, branch(0), branch(1)));
    }
    if (const auto* op = if_is<ops::While>(node)) {
      const auto turn = [&](const Values& state) {
        const std::vector<Range> carried = detail::part_of(paired(state), 1);
        return through(op->body, detail::chained(carried, detail::part_of(in, 1 + op->carried())));
      };
      const Values last = while_loop([](const Values& state) { return state[0]; }, turn,
                                     flat(std::span(in).first(1 + op->carried())), op->max_turns);
      return detail::part_of(paired(last), 1);
    }
    if (!is<ops::Sort>(node)) throw std::logic_error("an op has no rule for its error");
    const Value sorted = record(node, {}, beside_, {in[0].value});
    std::vector<Range> results;
    for (const DType dtype : {in[0].value.dtype(), DType::i64}) {
      const Value result = record(nodes_[++index], dtype, beside_, {sorted});
      results.push_back({result, {}});
    }
    for (Range& result : results)
      result.error =
          broadcast(unless_exact(in, filled(beside_, DType::f64, {})), result.value.extents());
    return results;
  }

  // The value and the error of each of a subgraph's outputs.
  Values through(const detail::Subgraph& graph, std::span<const Range> in) const {
    Analysis inner(*graph.recording, beside_);
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) inner.give(graph.inputs[i], in[i]);
    std::vector<Range> results;
    results.reserve(graph.outputs.size());
    for (const NodeIndex output : graph.outputs) results.push_back(inner.of(output));
    return flat(results);
  }

  static Values flat(std::span<const Range> ranges) {
    Values values;
    for (const Range& each : ranges) values.insert(values.end(), {each.value, each.error});
    return values;
  }

  static std::vector<Range> paired(const Values& values) {
    std::vector<Range> ranges;
    for (std::size_t i = 0; i < values.size(); i += 2) ranges.push_back({values[i], values[i + 1]});
    return ranges;
  }

  const std::deque<Node>& nodes_;
  Value beside_;  // On the tape that the analysis is recorded on.
  std::map<NodeIndex, std::vector<Range>> known_;
  std::map<NodeIndex, const Node*> attentions_;
};

}  // namespace

std::vector<Bounded> error_bounds(const Network& network, const std::vector<Value>& outputs,
                                  const std::vector<Feed>& feeds) {
  Tape tape;
  Analysis analysis(*TapeAccess::recording(network), filled(tape, DType::f64, {}));
  for (const auto& [input, tensor] : feeds)
    analysis.give(TapeAccess::index(input), exactly(constant(tape, tensor)));
  Values wanted;
  for (const Value& output : outputs) {
    const auto [value, error] = analysis.of(TapeAccess::index(output));
    wanted.insert(wanted.end(), {wide(value), error});
  }
  const std::vector tensors = std::move(tape).finish().interpret(wanted, {});
  std::vector<Bounded> bounds;
  for (std::size_t i = 0; i < tensors.size(); i += 2)
    bounds.push_back({tensors[i], tensors[i + 1]});
  return bounds;
}

}  // namespace outlive::test
