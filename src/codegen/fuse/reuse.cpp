// A sweep overwrites what it alone reads, so that logits and their gradient take the room of one.
// A band is left out, since its stores would keep the loads of its next row waiting.

#include "codegen/fuse/fused.hpp"

namespace outlive::detail::codegen {
namespace {

void take_over(Fused& fused, Id source, Group& group) {
  bool picks = false;
  for (const Id id : group.roots) {
    const bool per_row = domain(fused.ir(), id) != group.size;
    const Expr own = element(domain(fused.ir(), id));
    for (const auto& [read, place] : fused.roots.all.at(id).accesses) {
      if (read != source) continue;
      if (!place || (per_row ? *place / group.columns : *place) != own) return;
      picks = picks || per_row;
    }
  }
  // A later root is met later as a source, and so finds its storage settled.
  const auto heir = std::ranges::find_if(group.roots, [&](Id id) {
    const auto home = fused.homes.find(id);
    return id > source && home != fused.homes.end() && home->second.space == Home::Space::arena &&
           !fused.overwritten.contains(id) && group.per_element(fused.ir()[id]) &&
           fused.ir()[id].dtype == fused.ir()[source].dtype;
  });
  if (heir == group.roots.end()) return;
  fused.overwritten[*heir] = fused.storage(source);
  group.picks_before_storing = group.picks_before_storing || picks;
}

}  // namespace

void reuse_inputs(Fused& fused) {
  std::map<Id, std::set<std::size_t>> readers;
  for (const auto& [id, root] : fused.roots.all) {
    for (const Access& access : root.accesses)
      readers[access.source].insert(fused.grouping.group_of.at(id));
  }
  for (const auto& [root, given] : fused.late_copies) readers.erase(root);
  for (auto& [source, groups] : readers) {
    if (fused.ir()[source].is_leaf()) continue;
    groups.erase(fused.grouping.group_of.at(source));
    if (groups.size() != 1 || fused.ir()[source].is<kind::Call>()) continue;
    Group& group = fused.grouping.groups[*groups.begin()];
    if (group.form == Group::Form::sweep && group.band == 0 &&
        fused.ir()[source].size == group.size &&
        fused.homes.at(source).space == Home::Space::arena) {
      take_over(fused, source, group);
    }
  }
}

}  // namespace outlive::detail::codegen
