// The interpreter computes what is known before the run. The bits of `exact` are right in the
// numerics that are not exact too.

#include "codegen/lower/lowering.hpp"

namespace outlive::detail::codegen {
namespace {

// Larger results of constants are computed by each run, which is faster than loading them.
constexpr std::int64_t max_folded_size = 4096;

bool is_small_and_known(const Node& node) {
  return node.contents() != nullptr && node.size.fixed() && node.size.value() <= max_folded_size;
}

std::vector<Tensor> whole_inputs(const Ir& ir, const Site& site) {
  std::vector<Tensor> inputs(site.input_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Node& node = ir[site.in(i)];
    inputs[i] = node.is<kind::Constant>() ? node.contents()->reshape(site.shape(i).value())
                                          : ops::Filled{*node.contents(), site.shape(i)}.value(
                                                {}, {node.dtype, site.shape(i).value()});
  }
  return inputs;
}

// Of literals, one element says it all.
std::vector<Tensor> single_elements(const Ir& ir, const Site& site) {
  std::vector<Tensor> inputs(site.input_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = *ir[site.in(i)].contents();
  return inputs;
}

}  // namespace

std::optional<Id> fold_constant(const Lowering& lowering, const Site& site) {
  Ir& ir = lowering.ir;
  const auto all_inputs = [&](const auto& holds) {
    return std::ranges::all_of(site.node().inputs,
                               [&](NodeIndex input) { return holds(ir[site.ids[input]]); });
  };
  const bool uniform = all_inputs([](const Node& node) { return node.is<kind::Literal>(); });
  const bool small = !uniform && site.size().fixed() && site.size().value() <= max_folded_size &&
                     symbols_in(*site.node().op).empty() && all_inputs(is_small_and_known);
  return std::visit(
      [&]<class Op>(const Op& op) -> std::optional<Id> {
        if constexpr (OneOf<Op, ops::Elementwise>) {
          if (uniform)
            return ir.literal(op.value(single_elements(ir, site), {site.dtype(), {}}), site.size());
        }
        // An index out of range must fail the run, and a Composite must reach the libraries.
        if constexpr (!OneOf<Op, ops::Gather, ops::Scatter, ops::Store, ops::GiveExtent,
                             ops::Composite, ops::Identity, ops::Custom, ops::Result>) {
          if (Sizes none; small) {
            return ir.constant(compute(*site.node().op, whole_inputs(ir, site),
                                       site.node().type.in(none), none,
                                       lowering.target.options.numerics));
          }
        }
        return std::nullopt;
      },
      site.node().op->kind);
}

}  // namespace outlive::detail::codegen
