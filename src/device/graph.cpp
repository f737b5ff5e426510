#include "device/graph.hpp"

#include "core/format.hpp"
#include "device/runtime.hpp"

namespace outlive {
namespace {

detail::Program program_of(const Job& job) {
  const detail::Work* work = detail::Internals::work(job);
  if (work == nullptr) return {};
  if (!work->deliveries.empty()) {
    detail::refuse(
        "record: a download has one future, so no graph can repeat it; "
        "put it in the job that launches the graph");
  }
  return work->program.expanded();
}

}  // namespace

Graph detail::record_graph(const Device& device, const Job& job, OrderOf order_of) {
  const Program program = program_of(job);
  Runtime& runtime = Internals::runtime(device);
  runtime.require_own("record", program);
  Graph graph = make_graph({{{program, program.bytes()}}}, /*derived=*/false, order_of);
  runtime.expect(program);
  return graph;
}

Graph Device::record(const Job& job) const {
  return detail::record_graph(*this, job, detail::find_order);
}

Graph Graph::replace_by(std::int64_t index, const Job& job) const {
  const detail::Program& whole = detail::whole_of(*this, "replace");
  const auto commands = detail::WireGraph(detail::Step::first_of(whole.bytes()).fields()).commands;
  const std::vector<detail::Step> steps = detail::steps_of(commands);
  if (index < 0 || index >= std::ssize(steps)) {
    detail::refuse("replace: the graph has {} commands, and none at {}", steps.size(), index);
  }
  const detail::Program replacement = program_of(job);
  const auto old = steps[index].bytes;
  return detail::make_graph({{{whole, {commands.begin(), old.begin()}},
                              {replacement, replacement.bytes()},
                              {whole, {old.end(), commands.end()}}}},
                            /*derived=*/true);
}

}  // namespace outlive
