// vmap replays a function's nodes, each with one more axis in front if an input of it has that
// axis.

#include "autodiff/ops/all.hpp"

namespace outlive {
namespace detail {
namespace {

struct Batched {
  Value value;
  bool varies = false;  // It has the batch's axis in front.
};

using Batches = std::vector<Batched>;

Batches replay_batched(const Open& tape, const Extent& size, const Subgraph& graph,
                       const Batches& inputs);

Value with_axis(const Batched& x, const Extent& size) {
  return x.varies ? x.value : broadcast(x.value, preceded(size, x.value.extents()));
}

Values with_axes(const Batches& all, const Extent& size) {
  Values values;
  for (const Batched& each : all) values.push_back(with_axis(each, size));
  return values;
}

Batches marked(const Values& values, bool varies) {
  Batches all;
  for (const Value& value : values) all.push_back({value, varies});
  return all;
}

// For each member of the batch, a where its flag is set and b elsewhere.
Value chosen(const Value& flags, const Value& a, const Value& b) {
  return where(reshape(flags, with_extent(ones_like(a.extents()), 0, a.extents()[0])), a, b);
}

// A derivative rule for whole batches, from the rule for one member.
Values batched_rule(const std::function<Values(const Pullbacks&)>& rule, const Pullbacks& asked) {
  Values given = chained(asked.inputs, asked.outputs);
  std::ranges::copy_if(asked.cotangents, std::back_inserter(given), &Value::valid);
  const std::size_t inputs = asked.inputs.size();
  Values cotangents(inputs);
  std::vector<std::size_t> places;
  const auto for_one = [&](const Values& each) {
    Pullbacks one{
        part_of(each, 0, inputs), part_of(each, inputs, asked.outputs.size()), {}, asked.wanted};
    for (std::size_t next = inputs + asked.outputs.size(); const Value& seed : asked.cotangents)
      one.cotangents.push_back(seed.valid() ? each[next++] : Value());
    const Values all = rule(one);
    Values found;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (!all[i].valid() || !asked.wanted[i]) continue;
      places.push_back(i);
      found.push_back(all[i]);
    }
    return found;
  };
  for (std::size_t i = 0; const Value& found : vmap(for_one, given))
    cotangents[places[i++]] = found;
  return cotangents;
}

// The rule for each op, at a node of which some input varies.
struct Batching {
  // These take an axis in front as they are.
  template <
      OneOf<ops::Elementwise, ops::Convert, ops::Bitcast, ops::Identity, ops::Uniform, ops::Sort>
          Kind>
  Batches operator()(const Kind& /*op*/) const {
    return marked(append_all(tape, node.op, all()), true);
  }

  // These have no input, or are met as part of another.
  template <OneOf<ops::Given, ops::Constant, ops::Filled, ops::Arange, ops::ReadExtent, ops::Result,
                  ops::WhilePullback>
                Kind>
  Batches operator()(const Kind& /*op*/) const {
    ops::WhilePullback::refuse_reverse();
  }

  template <OneOf<ops::Flip, ops::Concatenate, ops::Cumulative> Kind>
  Batches operator()(Kind op) const {
    ++op.axis;
    return with(op);
  }
  template <OneOf<ops::Slice, ops::Pad> Kind>
  Batches operator()(Kind op) const {
    ++op.run.axis;
    return with(op);
  }
  template <OneOf<ops::Sum, ops::Extreme> Kind>
  Batches operator()(Kind op) const {
    op.reduced.axes = shifted(op.reduced.axes);
    return with(op);
  }

  Batches operator()(const ops::Reshape& op) const {
    return with(ops::Reshape{batch_of(op.shape)});
  }

  Batches operator()(const ops::Permute& op) const {
    return with(ops::Permute{preceded(0, shifted(op.order)).value()});
  }

  Batches operator()(const ops::Broadcast& op) const {
    Extents from = without_first(in[0].value.extents());
    while (from.size() < op.shape.size()) from = preceded(1, from);
    return one(broadcast(reshape(in[0].value, batch_of(from)), batch_of(op.shape)));
  }

  Batches operator()(const ops::Gather& op) const {
    const auto [axis, batch, bounded] = op.indexing;
    if (!bounded.empty())
      return marked(append_all(tape, node.op, {{in[0].value, in[1].value}}), true);
    if (batch == 0 && !in[1].varies) return one(gather(in[0].value, in[1].value, axis + 1));
    if (batch == 0 && !in[0].varies)
      return one(move_axis(gather(in[0].value, in[1].value, axis), axis, 0));
    return with(ops::Gather{{axis + 1, batch + 1}});
  }

  Batches operator()(const ops::Scatter& op) const {
    return with(ops::Scatter{
        {op.indexing.axis + 1, op.indexing.batch + 1}, batch_of(op.whole), op.combine});
  }

  Batches operator()(const ops::Store& op) const {
    return with(ops::Store{{op.indexing.axis + 1, op.indexing.batch + 1}});
  }

  // One matrix for the whole batch makes one product.
  Batches operator()(const ops::Matmul& op) const {
    const Extents& shape = node.type.shape;
    if (shape.size() > 2 || (in[0].varies && in[1].varies)) return with(op);
    const Extent k = in[0].value.extents()[in[0].value.rank() - 1];
    if (in[0].varies) {
      const Value rows = reshape(in[0].value, {size * shape[0], k});
      return one(reshape(detail::apply(op, {rows, in[1].value}), batch_of(shape)));
    }
    const Value columns = reshape(move_axis(in[1].value, 0, 1), {k, size * shape[1]});
    return one(move_axis(
        reshape(detail::apply(op, {in[0].value, columns}), {shape[0], size, shape[1]}), 1, 0));
  }

  Batches operator()(const ops::Pool& op) const {
    return one(reshape(detail::apply(op, {merged(in[0].value, 0)}), batch_of(node.type.shape)));
  }

  // With one weight the members join the batch of images, and otherwise each is groups of its own.
  Batches operator()(ops::Convolution op) const {
    using Part = ops::Convolution::Part;
    const std::array parts{op.computed == Part::image ? Part::weight : Part::image,
                           op.computed == Part::result ? Part::weight : Part::result};
    const bool one_weight =
        op.computed != Part::weight && !in[parts[0] == Part::weight ? 0 : 1].varies;
    const auto axis_of = [&](int part) { return one_weight || part == Part::weight ? 0 : 1; };
    Values operands;
    for (const std::size_t i : {0, 1}) {
      const bool stays = one_weight && parts[i] == Part::weight;
      operands.push_back(stays ? in[i].value : merged(with_axis(in[i], size), axis_of(parts[i])));
    }
    for (const int part : {Part::image, Part::weight, Part::result}) {
      Extent& extent = op.shapes[part][axis_of(part)];
      if (!one_weight || part != Part::weight) extent = extent * size;
    }
    if (!one_weight) op.groups *= size.value();
    const std::size_t axis = axis_of(op.computed);
    const Extents apart = spliced(node.type.shape, axis, Extents{size, node.type.shape[axis]});
    return one(move_axis(reshape(detail::apply(tape, op, operands), apart), axis, 0));
  }

  Batches operator()(const ops::Composite& op) const {
    if (op.function != ops::Composite::Function::attention) {
      return std::ranges::all_of(in, &Batched::varies) ? with(op) : Batches{in[0]};
    }
    if (op.attention.has(ops::AttentionOperand::pages) ||
        op.attention.has(ops::AttentionOperand::query_starts)) {
      return {in[0]};
    }
    // A derivative needs a decomposition that is made of these very operands.
    return op.gradient_for ? with(op) : one(op.attention.recorded(part_of(all(), 1)));
  }

  Batches operator()(const ops::Custom& op) const {
    if (!op.rule) return with(op);
    const auto for_one = [rule = op.rule](const Pullbacks& asked) {
      Values found(asked.inputs.size());
      const std::size_t which = std::ranges::find(asked.wanted, true) - asked.wanted.begin();
      found[which] = rule({asked.inputs, asked.outputs[0], asked.cotangents[0], which});
      return found;
    };
    return with(ops::Custom{[for_one](const Pullback& pullback) {
      const auto& [x, y, g, which] = pullback;
      Flags wanted(x.size());
      wanted[which] = true;
      return batched_rule(for_one, {part_of(x, 0), {y}, {g}, wanted})[which];
    }});
  }

  Batches operator()(const ops::CustomAll& op) const {
    return with(ops::CustomAll{
        op.count, [rule = op.rule](const Pullbacks& asked) { return batched_rule(rule, asked); }});
  }

  Batches operator()(const ops::Barrier& op) const {
    Values given;
    for (const Batched& each : in) given.push_back(each.value);
    Batches results = part_of(in, 0, in.size() - 1);
    for (std::size_t i = 0; const Value& result : apply_all(tape, op, given))
      results[i++].value = result;
    return results;
  }

  // Where the members disagree, both branches are computed.
  Batches operator()(const ops::If& op) const {
    const auto branch = [&](std::size_t which) -> TapeBranch {
      return [&, which] {
        return with_axes(replay_batched(tape, size, op.branches[which], part_of(in, 1)), size);
      };
    };
    if (!in[0].varies) return marked(cond(in[0].value, branch(0), branch(1)), true);
    Values results = branch(0)();
    for (std::size_t i = 0; const Value& other : branch(1)()) {
      results[i] = chosen(in[0].value, results[i], other);
      ++i;
    }
    return marked(results, true);
  }

  // Where the members disagree on when to stop, those that have stopped keep their values.
  Batches operator()(const ops::While& op) const {
    Batches state = part_of(in, 0, 1 + op.carried());
    const Batches captured = part_of(in, state.size());
    const auto next_of = [&] {
      return replay_batched(tape, size, op.body, chained(part_of(state, 1), captured));
    };
    for (bool spreads = true; std::exchange(spreads, false);) {
      const Batches next = next_of();
      for (std::size_t i = 0; i < state.size(); ++i) {
        if (state[i].varies || !(next[i].varies || state[0].varies)) continue;
        state[i] = {with_axis(state[i], size), true};
        spreads = true;
      }
    }
    Values initial;
    for (const Batched& each : state) initial.push_back(each.value);
    const auto test = [&](const Values& now) {
      return state[0].varies ? sum(cast(now[0], DType::i64)) > 0 : now[0];
    };
    const auto turn = [&](const Values& now) {
      for (std::size_t i = 0; i < now.size(); ++i) state[i].value = now[i];
      Values values;
      for (const Batched& next : next_of()) {
        const std::size_t i = values.size();
        const Value whole = state[i].varies ? with_axis(next, size) : next.value;
        values.push_back(state[0].varies ? chosen(now[0], whole, now[i]) : whole);
      }
      return values;
    };
    for (std::size_t i = 0; const Value& last : while_loop(test, turn, initial, op.max_turns))
      state[i++].value = last;
    return part_of(state, 1);
  }

  Batches operator()(const ops::GiveExtent& /*op*/) const {
    raise(ErrorKind::unsupported,
          "vmap: a length differs within the batch; use a mask in its place");
  }

  Batches operator()(const ops::Kernel& op) const {
    raise(ErrorKind::unsupported,
          "vmap: the kernel {} cannot be batched; call it on the whole batch", op.attributes());
  }

  Values all() const { return with_axes(in, size); }
  Batches with(const auto& op) const { return marked(apply_all(tape, op, all()), true); }
  static Batches one(const Value& value) { return {{value, true}}; }
  Extents batch_of(const Extents& shape) const { return preceded(size, shape); }

  static Shape shifted(const Shape& axes) {
    Shape later;
    for (const std::int64_t axis : axes) later.push_back(axis + 1);
    return later;
  }

  // The batch's axis joins that axis of a member.
  Value merged(const Value& x, std::size_t axis) const {
    const Extents each = without_first(x.extents());
    return reshape(move_axis(x, 0, axis), with_extent(each, axis, size * each[axis]));
  }

  const Open& tape;
  const Extent& size;
  const Node& node;
  const Batches& in;
};

Batches replay_batched(const Open& tape, const Extent& size, const Subgraph& graph,
                       const Batches& inputs) {
  const auto& nodes = graph.recording->nodes;
  Batches copies(nodes.size());
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) copies[graph.inputs[i]] = inputs[i];
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    if (copies[index].value.valid()) continue;
    const Node& node = nodes[index];
    Batches in;
    Values plain;
    for (const NodeIndex input : node.inputs) plain.push_back(in.emplace_back(copies[input]).value);
    std::ranges::move(std::ranges::any_of(in, &Batched::varies)
                          ? std::visit(Batching{tape, size, node, in}, node.op->kind)
                          : marked(append_all(tape, node.op, plain), false),
                      &copies[node.results > 0 ? index + 1 : index]);
  }
  Batches outputs;
  for (const NodeIndex index : graph.outputs) outputs.push_back(copies[index]);
  return outputs;
}

}  // namespace
}  // namespace detail

std::vector<Value> vmap(const TapeFunction& function, const std::vector<Value>& arguments) {
  const detail::Open tape = detail::tape_of(arguments, "vmap");
  std::vector<detail::ValueType> members;
  for (const Value& argument : arguments) {
    if (argument.rank() == 0) detail::refuse("vmap: an argument has no axis to map over");
    if (argument.extents()[0] != arguments[0].extents()[0]) {
      detail::refuse("vmap: the mapped axes differ in length: {} and {}", arguments[0].extents()[0],
                     argument.extents()[0]);
    }
    members.push_back({argument.dtype(), detail::without_first(argument.extents())});
  }
  const Extent size = arguments[0].extents()[0];
  const auto [graph, captured] = detail::trace(tape, "vmap", members, function);
  const auto inputs =
      detail::chained(detail::marked(arguments, true), detail::marked(captured, false));
  return detail::with_axes(detail::replay_batched(tape, size, graph, inputs), size);
}

}  // namespace outlive
