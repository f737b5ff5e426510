// Ops that become commands of their own: sorts, scans, branches, loops and users' kernels.

#include "codegen/lower/lower.hpp"
#include "codegen/lower/lowering.hpp"

namespace outlive::detail::codegen {
namespace {

void require_known_to_host(std::string_view operation, const Extents& shape) {
  if (std::ranges::all_of(shape, known_to_host)) return;
  raise(ErrorKind::unsupported,
        "compile: {} of {}, which has a length that only the device knows; use a mask in its place",
        operation, shape);
}

// The inputs of the node whose flag is set, as the whole arrays that a call takes.
struct WholeInputs {
  WholeInputs(const Site& site, const Flags& taken) {
    for (std::size_t i = 0; i < taken.size(); ++i) {
      if (!taken[i]) continue;
      ids.push_back(site.in(i));
      windows.push_back(all_of({count_of(site.shape(i))}));
    }
  }

  std::vector<Id> ids;
  std::vector<Window> windows;
};

std::vector<ValueType> flat(std::vector<ValueType> types) {
  for (ValueType& type : types) type.shape = {count_of(type.shape)};
  return types;
}

// With only the inputs that are `taken`. A first branch lacks those that only the second has.
Lowered lower_subgraph(const Target& target, const Subgraph& graph, const Flags& wanted,
                       const Flags& taken) {
  Lowered lowered = lower(Schedule(graph, wanted), target);
  lowered.inputs = flagged(lowered.inputs, part_of(taken, 0, lowered.inputs.size()));
  return lowered;
}

}  // namespace

std::vector<Id> add_call(Ir& ir, kind::Call call, const std::vector<Id>& inputs, bool distinct) {
  const std::vector<ValueType> results = call.results;
  Node node{.kind = std::move(call), .dtype = DType::u8, .size = 0, .inputs = inputs};
  std::ranges::copy_if(inputs, std::back_inserter(node.held),
                       [&](Id id) { return ir[id].size != 0; });
  const Id id = distinct ? ir.add_distinct(std::move(node)) : ir.add(std::move(node));
  std::vector<Id> ids;
  ids.reserve(results.size());
  for (const auto& [dtype, shape] : results)
    ids.push_back(ir.add({kind::Result{std::ssize(ids)}, dtype, count_of(shape), {id}}));
  return ids;
}

Id scan(Ir& ir, const ops::Cumulative& op, Id x, const Extents& shape) {
  require_known_to_host("a cumulative sum or product", shape);
  const Extents rows{count_of(shape, 0, op.axis), shape[op.axis], count_of(shape, op.axis + 1)};
  return add_call(ir,
                  {.command = calls::Scan{op.combine},
                   .title = text("cumulative {} along the middle of {}", op.combine, rows),
                   .reason = "each element needs all before it",
                   .operands = {all_of(rows)},
                   .results = {{ir[x].dtype, rows}}},
                  {x})[0];
}

std::vector<Id> sort(Ir& ir, const ops::Sort& op, const Site& site) {
  const Extents& shape = site.shape(0);
  require_known_to_host("a sort", shape);
  const Extents rows{count_of(shape, 0, shape.size() - 1), shape[shape.size() - 1]};
  const Extents kept = with_extent(rows, 1, op.count);
  return add_call(ir,
                  {.command = calls::Sort{op.descending},
                   .title = text("sort the rows of {} {}, and keep {}", rows,
                                 op.descending ? "downward" : "upward", op.count),
                   .reason = "each element needs its whole row",
                   .operands = {all_of(rows)},
                   .results = {{ir[site.in(0)].dtype, kept}, {DType::i64, kept}}},
                  {site.in(0)});
}

std::vector<Id> branch(Lowering& lowering, const ops::If& op, const Site& site,
                       const Flags& wanted) {
  const Flags taken = op.needs(wanted);
  const auto body = [&](const Subgraph& graph) {
    return std::make_shared<const Lowered>(
        lower_subgraph(lowering.target, graph, wanted, part_of(taken, 1)));
  };
  const WholeInputs inputs(site, taken);
  const std::vector<ValueType> results = flat(flagged(op.branches[0].output_types(), wanted));
  return spread(add_call(lowering.ir,
                         {.command = calls::If{body(op.branches[0]), body(op.branches[1])},
                          .title = "if",
                          .reason = "the device chooses the branch",
                          .operands = inputs.windows,
                          .results = results,
                          .required = results.size()},
                         inputs.ids, /*distinct=*/true),
                wanted);
}

std::vector<Id> loop(Lowering& lowering, const ops::While& op, const Site& site,
                     const Flags& wanted) {
  const Flags live = op.live_outputs(wanted);
  const Flags taken = op.needs(wanted);
  Lowered body = lower_subgraph(lowering.target, op.body, live, part_of(taken, 1));
  const Id holds = body.ir.add({kind::Given{"condition", {}}, DType::boolean, 1});
  body.inputs.insert(body.inputs.begin(), holds);
  for (std::size_t i = 0; const Id next : std::exchange(body.outputs, {}))
    body.updates.emplace_back(body.inputs[i++], next);

  const WholeInputs inputs(site, taken);
  const std::vector<ValueType> results = flat(flagged(op.body.output_types(), live));
  const calls::While command{std::make_shared<const Lowered>(std::move(body)), op.max_turns};
  return part_of(spread(add_call(lowering.ir,
                                 {.command = command,
                                  .title = "while",
                                  .reason = "the device tests the condition",
                                  .operands = inputs.windows,
                                  .results = results,
                                  .required = results.size()},
                                 inputs.ids, /*distinct=*/true),
                        live),
                 1);
}

std::vector<Id> launch(Ir& ir, const ops::Kernel& op, const Site& site) {
  const WholeInputs inputs(site, Flags(site.input_count(), true));
  const std::vector<ValueType> results = flat(op.infer_all({}));
  return add_call(ir,
                  {.command = calls::UserKernel{op.call},
                   .title = "kernel " + op.attributes(),
                   .reason = "it is your own",
                   .operands = inputs.windows,
                   .results = results,
                   .required = results.size()},
                  inputs.ids, /*distinct=*/true);
}

}  // namespace outlive::detail::codegen
