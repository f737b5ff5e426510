// Each op of the tape, as nodes.

#include "codegen/lower/lower.hpp"

#include "codegen/lower/channels_last.hpp"
#include "codegen/lower/library_fusion.hpp"

namespace outlive::detail::codegen {
namespace {

// The rule for each op, at one node.
class Rules : Site {
 public:
  Rules(const Site& site, Lowering& lowering, LibraryFusion& fusion, ChannelsLast& layout)
      : Site(site), lowering_(lowering), ir_(lowering.ir), fusion_(fusion), layout_(layout) {}

  Id apply() {
    const auto& op = node().op->kind;
    if (const auto* gather = std::get_if<ops::Gather>(&op))
      check(lowering_, ops::Gather::name, picking(*gather));
    if (const auto* scatter = std::get_if<ops::Scatter>(&op))
      check(lowering_, ops::Scatter::name, picking(*scatter));
    if (const auto* store = std::get_if<ops::Store>(&op))
      check(lowering_, ops::Store::name, picking(*store));
    if (size() == 0 && !std::holds_alternative<ops::Given>(op)) return ir_.literal(dtype(), 0, 0);
    if (const auto known = fold_constant(lowering_, *this)) return *known;
    return std::visit(*this, op);
  }

  // For an op with several results.
  std::vector<Id> apply_all(const Flags& wanted) {
    const auto& op = node().op->kind;
    if (const auto* order = std::get_if<ops::Sort>(&op)) return sort(ir_, *order, *this);
    if (const auto* choice = std::get_if<ops::If>(&op))
      return branch(lowering_, *choice, *this, wanted);
    if (const auto* repeat = std::get_if<ops::While>(&op))
      return loop(lowering_, *repeat, *this, wanted);
    if (const auto* kernel = std::get_if<ops::Kernel>(&op)) return launch(ir_, *kernel, *this);
    std::vector<Id> passed(wanted.size());
    for (std::size_t i = 0; i < passed.size(); ++i) passed[i] = in(i);
    return std::holds_alternative<ops::Barrier>(op) ? behind(passed, in(passed.size())) : passed;
  }

  Id operator()(const SeveralResults auto& /*op*/) { return 0; }
  Id operator()(const ops::Result& /*op*/) { return ids[index]; }

  Id operator()(const ops::Given& op) {
    return ir_.add({kind::Given{op.title, op.type.shape}, dtype(), size()});
  }
  Id operator()(const ops::Filled& op) { return ir_.literal(op.element, size()); }
  Id operator()(const ops::Constant& op) { return ir_.constant(op.tensor); }
  Id operator()(const ops::Arange& /*op*/) { return ir_.index(size(), element(size())); }
  Id operator()(const ops::Uniform& op) {
    return ir_.add({kind::Draw{count_of(op.type.shape)}, dtype(), size(), {in(0)}});
  }
  Id operator()(const ops::ReadExtent& op) { return ir_.number(1, op.extent); }
  Id operator()(const ops::GiveExtent& op) {
    return checked_length(lowering_, in(0), op.symbol->most);
  }

  Id operator()(const ops::Elementwise& op) {
    if (op.function == Primitive::add) {
      if (const auto served = fusion_.bias(*this)) return *served;
    }
    return layout_.elementwise(*this, [&](std::vector<Id> inputs) {
      for (Id& input : inputs) input = ir_.widen(input);
      if (is_comparison(op.function)) return ir_.map(op.function, inputs, DType::boolean);
      return ir_.convert(ir_.map(op.function, inputs), dtype());
    });
  }

  Id operator()(const ops::Bitcast& /*op*/) {
    return ir_.add({kind::Bitcast{}, dtype(), size(), {in(0)}});
  }
  Id operator()(const ops::Convert& op) {
    return layout_.elementwise(
        *this, [&](const std::vector<Id>& inputs) { return ir_.convert(inputs[0], op.dtype); });
  }
  Id operator()(const ops::Custom& /*op*/) { return layout_.first_input(*this); }
  Id operator()(const ops::Reshape& /*op*/) { return in(0); }
  Id operator()(const ops::Permute& op) { return ir_.view(in(0), permuted(shape(0), op.order)); }
  Id operator()(const ops::Slice& op) { return ir_.view(in(0), op.run.in(shape(0))); }
  Id operator()(const ops::Broadcast& op) { return ir_.view(in(0), op.window(shape(0))); }

  Id operator()(const ops::Flip& op) { return ir_.view(in(0), op.window(shape(0))); }

  Id operator()(const ops::Pad& op) {
    return placed(ir_, in(0), op.run, node().type.shape, ir_.literal(dtype(), 0, size()));
  }

  Id operator()(const ops::Concatenate& op) {
    std::vector<Id> parts;
    for (std::size_t i = 0; i < input_count(); ++i) {
      if (ir_[in(i)].size != 0) parts.push_back(in(i));
    }
    return concatenated(ir_, parts, node().type.shape, op.axis);
  }

  Id operator()(const ops::Sum& op) {
    if (const auto summed = layout_.sum(*this, op)) return *summed;
    return reduce(lowering_, Primitive::add, in(0), shape(0), op.reduced);
  }
  Id operator()(const ops::Extreme& op) {
    return reduce(lowering_, op.greatest ? Primitive::maximum : Primitive::minimum, in(0), shape(0),
                  op.reduced);
  }
  Id operator()(const ops::Cumulative& op) { return scan(ir_, op, in(0), shape(0)); }
  Id operator()(const ops::Pool& op) {
    if (const auto pooled = layout_.pool(*this, op)) return *pooled;
    return pool(lowering_, op, in(0), shape(0));
  }

  Id operator()(const ops::Gather& op) { return gather(ir_, in(0), picking(op)); }
  Id operator()(const ops::Scatter& op) { return scatter(lowering_, op, in(0), picking(op)); }
  Id operator()(const ops::Store& op) { return store(ir_, in(0), in(2), picking(op)); }

  Id operator()(const ops::Convolution& op) {
    if (const auto convolved = layout_.convolution(*this, op)) return *convolved;
    return convolve(lowering_, op, in(0), in(1));
  }
  Id operator()(const ops::Matmul& op) { return fusion_.matmul(*this, op); }
  Id operator()(const ops::Identity& /*op*/) { return fusion_.operand(*this); }
  Id operator()(const ops::Composite& op) {
    return op.function == ops::Composite::Function::attention ? attend(lowering_, op, *this)
                                                              : fusion_.composite(*this, op);
  }

 private:
  Picking picking(const OneOf<ops::Gather, ops::Store> auto& op) const {
    return {op.indexing, shape(0), in(1), shape(1)};
  }
  Picking picking(const ops::Scatter& op) const { return {op.indexing, op.whole, in(1), shape(1)}; }

  // Inputs and parameters lie in memory all along, so they pass as they are, unless nothing else
  // would then set the second computation apart from the first.
  std::vector<Id> behind(std::vector<Id> passed, Id gate) {
    const auto is_stored = [&](Id id) { return ir_[ir_.base(id)].is_leaf(); };
    const auto is_free = [&](Id id) {
      return ir_[id].size == 0 || ir_[ir_.base(id)].is<kind::Literal, kind::Index>();
    };
    const bool all_stored =
        std::ranges::all_of(passed, [&](Id id) { return is_stored(id) || is_free(id); });
    for (Id& id : passed) {
      if (is_free(gate) || is_free(id) || (is_stored(id) && !all_stored)) continue;
      id = ir_.add({.kind = kind::After{},
                    .dtype = ir_[id].dtype,
                    .size = ir_[id].size,
                    .inputs = {id, ir_.base(gate)},
                    .held = {ir_.base(id), ir_.base(gate)}});
    }
    return passed;
  }

  Lowering& lowering_;
  Ir& ir_;
  LibraryFusion& fusion_;
  ChannelsLast& layout_;
};

void note_host_symbols(Lowered& lowered, const detail::Node& node) {
  Symbols symbols = symbols_in(*node.op);
  for (const Extent& extent : node.type.shape) add_symbols(extent, symbols);
  for (const auto& [name, symbol] : symbols) {
    if (symbol->source == Symbol::Source::host)
      lowered.host_symbols.try_emplace(name, extent_of(symbol));
  }
}

}  // namespace

Lowered lower(const Schedule& schedule, const Target& target) {
  Lowered lowered;
  Lowering lowering{target, lowered.ir};
  LibraryFusion fusion(schedule, lowering);
  ChannelsLast layout(schedule, lowering);
  const auto& nodes = schedule.recording.nodes;
  std::vector<Id> ids(nodes.size());
  const auto rules_at = [&](NodeIndex index) {
    return Rules({nodes, ids, index}, lowering, fusion, layout);
  };
  const auto translate = [&](NodeIndex index) { return rules_at(index).apply(); };
  for (const NodeIndex index : schedule.nodes) {
    if (!schedule.recording.symbols.empty()) note_host_symbols(lowered, nodes[index]);
    if (nodes[index].results > 0) {
      std::ranges::copy(rules_at(index).apply_all(schedule.wanted_of(index)), &ids[index + 1]);
      continue;
    }
    ids[index] = translate(index);
    if (const auto* giver = std::get_if<ops::GiveExtent>(&nodes[index].op->kind))
      lowered.device_symbols.emplace(giver->symbol->name, ids[index]);
  }
  for (const NodeIndex index : schedule.inputs) lowered.inputs.push_back(translate(index));
  for (const NodeIndex index : schedule.outputs) lowered.outputs.push_back(ids[index]);
  for (const auto& [given, value] : schedule.updates)
    lowered.updates.emplace_back(translate(given), ids[value]);
  for (const auto& [subject, call] : lowering.checks) lowered.checks.push_back(call);
  return lowered;
}

}  // namespace outlive::detail::codegen
