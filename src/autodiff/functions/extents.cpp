#include "autodiff/ops/all.hpp"

namespace outlive {
namespace {

using detail::NodeIndex;
namespace ops = detail::ops;

// Whether two nodes are the same few steps of arithmetic, as when `position + 1` is written twice.
bool same_arithmetic(const detail::Recording& tape, NodeIndex first, NodeIndex second,
                     int depth = 6) {
  if (first == second) return true;
  const detail::Node& a = tape.nodes[first];
  const detail::Node& b = tape.nodes[second];
  if (depth == 0 || a.type != b.type || a.op->kind.index() != b.op->kind.index()) return false;
  if (const auto* number = std::get_if<ops::Filled>(&a.op->kind))
    return number->element == std::get<ops::Filled>(b.op->kind).element;
  if (const auto* length = std::get_if<ops::ReadExtent>(&a.op->kind))
    return length->extent == std::get<ops::ReadExtent>(b.op->kind).extent;
  return (a.op == b.op || std::holds_alternative<ops::Convert>(a.op->kind)) && !a.inputs.empty() &&
         std::ranges::equal(a.inputs, b.inputs, [&](NodeIndex left, NodeIndex right) {
           return same_arithmetic(tape, left, right, depth - 1);
         });
}

}  // namespace

Value value_of(const OnTape& tape, const Extent& extent) {
  return detail::apply(detail::TapeAccess::recording(tape), ops::ReadExtent{extent});
}

Extent extent_from(const Value& length, Index most) {
  using detail::refuse;
  using detail::Symbol;
  detail::require_among("extent_from", detail::type_of(length), detail::integer_dtypes);
  if (length.rank() != 0)
    refuse("extent_from: a length has no axes, but this is {}", length.extents());
  if (most < 1) refuse("extent_from: no length is from 1 to {}", std::int64_t{most});
  const detail::Open& tape = detail::tape_of({&length, 1}, "extent_from");
  const Value wide = cast(length, DType::i64);
  for (const auto& [name, index] : tape->givers) {
    const detail::Node& giver = tape->nodes[index];
    const auto& symbol = std::get<ops::GiveExtent>(giver.op->kind).symbol;
    if (symbol->most == most &&
        same_arithmetic(*tape, giver.inputs[0], detail::TapeAccess::index(wide)))
      return detail::extent_of(symbol);
  }
  const auto symbol = std::make_shared<const Symbol>(
      Symbol{Symbol::Source::device, detail::text("_length{}", tape->nodes.size()), 1, most});
  detail::apply(ops::GiveExtent{symbol}, {wide});
  return detail::extent_of(symbol);
}

}  // namespace outlive
