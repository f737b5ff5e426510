#include "llm/steps/stage.hpp"

#include <bit>

#include "core/interruption.hpp"
#include "core/layout.hpp"
#include "plan/state.hpp"

namespace outlive::detail::llm {
namespace {

View view_for(const Value& value, const View& array, const Lengths& lengths) {
  Shape shape;
  for (const Extent& extent : value.extents()) shape.push_back(extent.at(lengths));
  return array_in(array, 0, {value.dtype(), shape});
}

}  // namespace

void Stage::add(std::int64_t most_rows, Trace trace, const Compiler& compiler) {
  plans_.push_back({most_rows,
                    std::async(std::launch::async, compiler.compile, std::move(trace.tape).finish(),
                               std::move(trace.entry)),
                    std::move(trace.output_names)});
}

void Stage::wait_for_compilers() const {
  for (const Bounded& each : plans_) {
    wait_interruptibly(
        [&](Clock::time_point limit) {
          if (limit == never) each.plan.wait();
          return limit == never || each.plan.wait_until(limit) == std::future_status::ready;
        },
        never);
    each.plan.get();
  }
}

Graph Stage::graph(const Lengths& lengths, const Arrays& arrays) {
  return graphs_.get(lengths, [&] { return record(lengths, arrays); });
}

Graph Stage::record(const Lengths& lengths, const Arrays& arrays) const {
  const Bounded& fitting =
      *std::ranges::lower_bound(plans_, lengths.at("rows"), {}, &Bounded::most_rows);
  const Plan& plan = fitting.plan.get();
  std::vector<View> inputs;
  for (const Value& input : plan.entry().inputs)
    inputs.push_back(view_for(input, arrays.at(input.name()), lengths));
  std::vector<View> outputs;
  for (const Value& output : plan.entry().outputs)
    outputs.push_back(view_for(output, arrays.at(fitting.output_names[outputs.size()]), lengths));
  return plan.record(plan.load({}), inputs, outputs);
}

std::int64_t padded_length(std::int64_t length, std::int64_t most, std::int64_t least) {
  const auto quarter = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(length) / 4);
  return std::min(round_up(length, std::max(quarter, least)), most);
}

}  // namespace outlive::detail::llm
