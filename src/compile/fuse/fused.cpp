#include "compile/fuse/fused.hpp"

namespace outlive::detail::compiler {

using Space = Home::Space;

Fused::Fused(Lowered from)
    : lowered(std::move(from)), roots(find_roots(lowered)), grouping(fuse(lowered.ir, roots)) {
  find_homes();
  reuse_inputs();
  find_stages();
}

Id Fused::storage(Id id) const {
  const auto found = storage_.find(id);
  return found == storage_.end() ? id : found->second;
}

void Fused::find_homes() {
  for (std::size_t i = 0; i < lowered.inputs.size(); ++i)
    homes[lowered.inputs[i]] = {Space::input, static_cast<std::int64_t>(i)};
  std::map<Id, std::vector<Id>> readers;
  for (const auto& [id, root] : roots.all) {
    if (ir()[id].is<kind::Result>()) continue;
    for (const Access& access : root.accesses) {
      const Id source = access.source;
      if (ir()[source].is<kind::Given>()) {
        homes.try_emplace(source, Home{Space::state, source});
        readers[source].push_back(id);
      } else if (ir()[source].is<kind::Constant>()) {
        homes[source] = {Space::constant};
      } else if (grouping.group_of.at(source) != grouping.group_of.at(id)) {
        homes[source] = {};
      }
    }
  }
  for (std::size_t i = 0; i < roots.outputs.size(); ++i) {
    if (const auto root = roots.outputs[i])
      homes[*root] = {Space::output, static_cast<std::int64_t>(i)};
  }
  for (std::size_t i = 0; i < roots.updates.size(); ++i) {
    if (!roots.updates[i]) continue;
    const Id root = *roots.updates[i];
    const Id target = lowered.updates[i].first;
    homes[target] = {Space::state, target};
    if (write_in_place(root, target, readers[target])) {
      homes[root] = homes[target];
      storage_[root] = target;
    } else {
      homes[root] = {};
      late_copies.emplace_back(root, target);
    }
  }
}

// The writer must wait for all other readers, and itself read only the element that it overwrites.
bool Fused::write_in_place(Id root, Id target, const std::vector<Id>& readers) {
  const std::size_t writer = grouping.group_of.at(root);
  Group& group = grouping.groups[writer];
  const auto is_safe = [&](Id reader) {
    if (grouping.group_of.at(reader) != writer)
      return !grouping.leads(writer, grouping.group_of.at(reader));
    return group.per_element(ir()[root]) && domain(ir(), reader) == group.size &&
           std::ranges::all_of(roots.all.at(reader).accesses, [&](const Access& access) {
             return access.source != target || access.place == element(group.size);
           });
  };
  if (!std::ranges::all_of(readers, is_safe)) return false;
  for (const Id reader : readers) {
    if (const std::size_t other = grouping.group_of.at(reader); other != writer) {
      group.before.insert(other);
      grouping.groups[other].after.insert(writer);
    }
  }
  return true;
}

// A sweep overwrites what it alone reads, so that logits and their gradient take the room of one.
// A band is left out, since its stores would keep the loads of its next row waiting.
void Fused::reuse_inputs() {
  std::map<Id, std::set<std::size_t>> readers;
  for (const auto& [id, root] : roots.all) {
    for (const Access& access : root.accesses)
      readers[access.source].insert(grouping.group_of.at(id));
  }
  for (const auto& [root, given] : late_copies) readers.erase(root);
  for (auto& [source, groups] : readers) {
    if (ir()[source].is_leaf()) continue;
    groups.erase(grouping.group_of.at(source));
    if (groups.size() != 1 || ir()[source].is<kind::Call>()) continue;
    Group& group = grouping.groups[*groups.begin()];
    if (group.form == Group::Form::sweep && group.band == 0 && ir()[source].size == group.size &&
        homes.at(source).space == Space::arena) {
      take_over(source, group);
    }
  }
}

void Fused::take_over(Id source, Group& group) {
  bool picks = false;
  for (const Id id : group.roots) {
    const bool per_row = domain(ir(), id) != group.size;
    const Expr own = element(domain(ir(), id));
    for (const auto& [read, place] : roots.all.at(id).accesses) {
      if (read != source) continue;
      if (!place || (per_row ? *place / group.columns : *place) != own) return;
      picks = picks || per_row;
    }
  }
  // A later root is met later as a source, and so finds its storage settled.
  const auto heir = std::ranges::find_if(group.roots, [&](Id id) {
    const auto home = homes.find(id);
    return id > source && home != homes.end() && home->second.space == Space::arena &&
           !storage_.contains(id) && group.per_element(ir()[id]) &&
           ir()[id].dtype == ir()[source].dtype;
  });
  if (heir == group.roots.end()) return;
  storage_[*heir] = storage(source);
  group.picks_before_storing = group.picks_before_storing || picks;
}

// An optimizer's sweeps, and the last stages of the sums that they read, hold little memory.
bool Fused::can_wait(const Group& group) const {
  if (group.form != Group::Form::sweep || group.before.empty()) return false;
  return std::ranges::any_of(group.roots, [&](Id id) {
    const auto home = homes.find(id);
    const Node& node = ir()[id];
    return (home != homes.end() && home->second.space == Space::state) ||
           (node.is<kind::Columns>() && ir()[node.inputs[0]].is<kind::Columns>());
  });
}

// Each group runs as early as it can. But those that can wait, and that nothing else waits for,
// run as late as they can, so that many share a launch.
void Fused::find_stages() {
  const std::vector<Group>& groups = grouping.groups;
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
    bool waits = can_wait(groups[index]);
    std::size_t behind = 0;
    for (const std::size_t next : groups[index].after) {
      waits = waits && from_end[next] > 0;
      behind = std::max(behind, from_end[next]);
    }
    if (waits) {
      deferred = std::max(deferred, from_end[index] = behind + 1);
    } else {
      first_deferred_stage = std::max(first_deferred_stage, earliest[index] + 1);
    }
  }
  stages.resize(first_deferred_stage + deferred);
  std::ranges::sort(order);
  for (const std::size_t index : order)
    stages[from_end[index] > 0 ? stages.size() - from_end[index] : earliest[index]].push_back(
        index);
}

}  // namespace outlive::detail::compiler
