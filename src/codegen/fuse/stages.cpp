// Each group runs as early as it can. But those that can wait, and that nothing else waits for,
// run as late as they can, so that many share a launch.

#include "codegen/fuse/fused.hpp"

namespace outlive::detail::codegen {
namespace {

// An optimizer's sweeps, and the last stages of the sums that they read, hold little memory.
bool can_wait(const Fused& fused, const Group& group) {
  if (group.form != Group::Form::sweep || group.before.empty()) return false;
  return std::ranges::any_of(group.roots, [&](Id id) {
    const auto home = fused.homes.find(id);
    const Node& node = fused.ir()[id];
    return (home != fused.homes.end() && home->second.space == Home::Space::state) ||
           (node.is<kind::Columns>() && fused.ir()[node.inputs[0]].is<kind::Columns>());
  });
}

}  // namespace

void order_stages(Fused& fused) {
  const std::vector<Group>& groups = fused.grouping.groups;
  std::vector<std::size_t> order;
  std::vector<std::size_t> missing(groups.size());
  std::vector<std::size_t> earliest(groups.size());
  for (std::size_t index = 0; index < groups.size(); ++index) {
    missing[index] = groups[index].before.size();
    if (missing[index] == 0 && !groups[index].roots.empty()) order.push_back(index);
  }
  for (std::size_t done = 0; done < order.size(); ++done) {
    for (const std::size_t next : groups[order[done]].after) {
      earliest[next] = std::max(earliest[next], earliest[order[done]] + 1);
      if (--missing[next] == 0) order.push_back(next);
    }
  }

  std::vector<std::size_t> from_end(groups.size());  // From 1; 0 if it is not deferred.
  std::size_t deferred = 0;
  for (std::size_t left = order.size(); left-- > 0;) {
    const std::size_t index = order[left];
    bool waits = can_wait(fused, groups[index]);
    std::size_t behind = 0;
    for (const std::size_t next : groups[index].after) {
      waits = waits && from_end[next] > 0;
      behind = std::max(behind, from_end[next]);
    }
    if (waits) {
      deferred = std::max(deferred, from_end[index] = behind + 1);
    } else {
      fused.first_deferred_stage = std::max(fused.first_deferred_stage, earliest[index] + 1);
    }
  }
  fused.stages.resize(fused.first_deferred_stage + deferred);
  std::ranges::sort(order);
  for (const std::size_t index : order)
    fused.stages[from_end[index] > 0 ? fused.stages.size() - from_end[index] : earliest[index]]
        .push_back(index);
}

}  // namespace outlive::detail::codegen
