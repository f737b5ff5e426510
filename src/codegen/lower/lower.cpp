// Each op of the tape, as nodes.

#include "codegen/lower/lower.hpp"

#include "codegen/lower/library_fusion.hpp"

namespace outlive::detail::codegen {
namespace {

// The rule for each op, at one node.
class Rules : Site {
 public:
  Rules(const Site& site, Lowering& lowering, LibraryFusion& fusion)
      : Site(site), lowering_(lowering), ir_(lowering.ir), fusion_(fusion) {}

  Id apply() {
    const auto& op = node().op->kind;
    if (const auto* gather = std::get_if<ops::Gather>(&op))
      check(lowering_, ops::Gather::name, picking(*gather));
    if (const auto* scatter = std::get_if<ops::Scatter>(&op))
      check(lowering_, ops::Scatter::name, picking(*scatter));
    if (size() == 0 && !std::holds_alternative<ops::Given>(op)) return ir_.literal(dtype(), 0, 0);
    if (const auto known = fold_constant(ir_, *this)) return *known;
    return std::visit(*this, op);
  }

  Id operator()(const ops::Given& op) {
    return ir_.add({kind::Given{op.title, op.type.shape}, dtype(), size()});
  }
  Id operator()(const ops::Filled& op) { return ir_.literal(op.element, size()); }
  Id operator()(const ops::Constant& op) { return ir_.constant(op.tensor); }
  Id operator()(const ops::Arange& /*op*/) { return ir_.index(size(), element(size())); }
  Id operator()(const ops::Uniform& /*op*/) {
    return ir_.add({kind::Draw{}, dtype(), size(), {in(0)}});
  }

  Id operator()(const ops::Elementwise& op) {
    if (op.function == Primitive::add) {
      if (const auto served = fusion_.bias(*this)) return *served;
    }
    if (is_comparison(op.function)) return ir_.map(op.function, widened_inputs(), DType::boolean);
    return ir_.convert(ir_.map(op.function, widened_inputs()), dtype());
  }

  Id operator()(const ops::Bitcast& /*op*/) {
    return ir_.add({kind::Bitcast{}, dtype(), size(), {in(0)}});
  }
  Id operator()(const ops::Convert& op) { return ir_.convert(in(0), op.dtype); }
  Id operator()(const OneOf<ops::Custom, ops::Reshape> auto& /*op*/) { return in(0); }
  Id operator()(const ops::Permute& op) { return ir_.view(in(0), permuted(shape(0), op.order)); }
  Id operator()(const ops::Slice& op) { return ir_.view(in(0), op.run.in(shape(0))); }
  Id operator()(const ops::Broadcast& op) { return ir_.view(in(0), op.window(shape(0))); }

  Id operator()(const ops::Pad& op) {
    return placed(ir_, in(0), op.run, node().type.shape, ir_.literal(dtype(), 0, size()));
  }

  Id operator()(const ops::Concatenate& op) {
    std::vector<Id> parts;
    for (std::size_t i = 0; i < input_count(); ++i) {
      if (ir_[in(i)].size > 0) parts.push_back(in(i));
    }
    return concatenated(ir_, parts, node().type.shape, op.axis);
  }

  Id operator()(const ops::Sum& op) {
    return reduce(lowering_, Primitive::add, in(0), shape(0), op.reduced);
  }
  Id operator()(const ops::Extreme& op) {
    return reduce(lowering_, op.greatest ? Primitive::maximum : Primitive::minimum, in(0), shape(0),
                  op.reduced);
  }
  Id operator()(const ops::Pool& op) { return pool(lowering_, op, in(0), shape(0)); }

  Id operator()(const ops::Gather& op) { return gather(ir_, in(0), picking(op)); }
  Id operator()(const ops::Scatter& op) {
    return scatter(lowering_, op.greatest ? Primitive::maximum : Primitive::add, in(0),
                   picking(op));
  }

  Id operator()(const ops::Convolution& op) { return convolve(lowering_, op, in(0), in(1)); }
  Id operator()(const ops::Matmul& op) { return fusion_.matmul(*this, op); }
  Id operator()(const ops::Mark& op) { return fusion_.mark(*this, op); }

 private:
  Picking picking(const ops::Gather& op) const { return {op.indexing, shape(0), in(1), shape(1)}; }
  Picking picking(const ops::Scatter& op) const { return {op.indexing, op.whole, in(1), shape(1)}; }

  std::vector<Id> widened_inputs() {
    std::vector<Id> inputs(input_count());
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = ir_.widen(in(i));
    return inputs;
  }

  Lowering& lowering_;
  Ir& ir_;
  LibraryFusion& fusion_;
};

}  // namespace

Lowered lower(const Schedule& schedule, const Target& target) {
  Lowered lowered;
  Lowering lowering{target, lowered.ir};
  LibraryFusion fusion(schedule, lowering);
  std::vector<Id> ids(schedule.recording.nodes.size());
  const auto translate = [&](NodeIndex index) {
    return Rules({schedule.recording.nodes, ids, index}, lowering, fusion).apply();
  };
  for (const NodeIndex index : schedule.nodes) ids[index] = translate(index);
  for (const NodeIndex index : schedule.inputs) lowered.inputs.push_back(translate(index));
  for (const NodeIndex index : schedule.outputs) lowered.outputs.push_back(ids[index]);
  for (const auto& [given, value] : schedule.updates)
    lowered.updates.emplace_back(translate(given), ids[value]);
  for (const auto& [subject, call] : lowering.checks) lowered.checks.push_back(call);
  return lowered;
}

}  // namespace outlive::detail::codegen
