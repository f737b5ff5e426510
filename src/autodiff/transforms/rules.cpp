// Functions whose derivatives are not taken in the usual way: remat, custom_vjp and users' kernels.

#include "autodiff/ops/all.hpp"

namespace outlive {

using detail::chained;
using detail::Open;
using detail::part_of;
using detail::Pullbacks;
using detail::Values;

Values remat(const OnTape& tape, const TapeBranch& function) {
  const Open& open = detail::TapeAccess::recording(tape);
  const auto traced = detail::trace(open, "remat", {}, [&](const Values&) { return function(); });
  Values results = replay(open, traced.graph, traced.captured);
  if (results.empty() || traced.captured.empty()) return results;
  const auto rule = [graph = traced.graph](const Pullbacks& asked) {
    const Open& on = detail::tape_of(asked.inputs, "remat");
    const Values gate{*std::ranges::find_if(asked.cotangents, &Value::valid)};
    const Values again = detail::apply_all(on, detail::ops::Barrier(), chained(asked.inputs, gate));
    return pull_through(on, graph, again, asked.cotangents, asked.wanted);
  };
  return detail::apply_all(open, detail::ops::CustomAll{results.size(), rule},
                           chained(results, traced.captured));
}

Values custom_vjp(const TapeFunction& function, const TapeFunction& residuals,
                  const TapeFunction& backward, const Values& arguments) {
  const Open tape = detail::tape_of(arguments, "custom_vjp");
  const auto types = detail::types_of(arguments);
  const auto forward = detail::trace(tape, "custom_vjp", types, function);
  Values results = replay(tape, forward.graph, chained(arguments, forward.captured));
  if (results.empty()) return results;

  const Values kept = residuals(arguments);
  const auto pullback = detail::trace(
      tape, "custom_vjp", detail::types_of(chained(kept, results)), [&](const Values& given) {
        Values found = backward(given);
        detail::require_same_types("custom_vjp", "the arguments are", types,
                                   "the backward function gives", detail::types_of(found));
        return found;
      });
  const auto rule = [graph = pullback.graph, count = arguments.size(), residual = kept.size(),
                     reached = pullback.captured.size()](const Pullbacks& asked) {
    if (std::ranges::count(part_of(asked.wanted, count + residual + reached), true) > 0) {
      detail::raise(ErrorKind::unsupported,
                    "custom_vjp: the function uses a value that is being differentiated but is not "
                    "among its arguments; pass it as one");
    }
    Values seeds = asked.cotangents;
    for (std::size_t i = 0; i < seeds.size(); ++i) {
      if (!seeds[i].valid()) seeds[i] = detail::zeros_like(asked.outputs[i]);
    }
    return replay(detail::tape_of(asked.inputs, "custom_vjp"), graph,
                  chained(part_of(asked.inputs, count, residual), seeds,
                          part_of(asked.inputs, count + residual, reached)));
  };
  return detail::apply_all(tape, detail::ops::CustomAll{results.size(), rule},
                           chained(results, arguments, kept, pullback.captured, forward.captured));
}

Values call(const OnTape& tape, const KernelCall& kernel) {
  using detail::refuse;
  const std::string name = detail::quoted_in_hex(kernel.source.name);
  auto own = std::make_shared<KernelCall>(kernel);
  Values inputs;
  std::vector<Extent> launched = chained(part_of(kernel.grid, 0), kernel.block);
  bool writes = false;
  for (auto& argument : own->arguments) {
    if (auto* value = std::get_if<Value>(&argument)) inputs.push_back(std::exchange(*value, {}));
    if (const auto* extent = std::get_if<Extent>(&argument)) launched.push_back(*extent);
    writes = writes || std::holds_alternative<KernelCall::Output>(argument);
  }
  if (!writes) refuse("call: the kernel {} has no Output, so nothing could depend on it", name);
  if (kernel.grid.size() > 3 || kernel.block.size() > 3)
    refuse("call: the grid and the block of the kernel {} have at most three numbers", name);
  if (!std::ranges::all_of(launched, detail::known_to_host))
    refuse("call: the launch of the kernel {} has an extent that only the device knows", name);
  return detail::apply_all(detail::TapeAccess::recording(tape), detail::ops::Kernel{own}, inputs);
}

}  // namespace outlive
