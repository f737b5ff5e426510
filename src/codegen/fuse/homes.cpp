// A root is stored only if another kernel reads it, or it is an output or an update.

#include "codegen/fuse/fused.hpp"

namespace outlive::detail::codegen {
namespace {

// The writer must wait for all other readers, and itself read only the element that it overwrites.
bool write_in_place(Fused& fused, Id root, Id target, const std::vector<Id>& readers) {
  const std::size_t writer = fused.grouping.group_of.at(root);
  Group& group = fused.grouping.groups[writer];
  const auto is_safe = [&](Id reader) {
    if (fused.grouping.group_of.at(reader) != writer)
      return !fused.grouping.leads(writer, fused.grouping.group_of.at(reader));
    return group.per_element(fused.ir()[root]) && domain(fused.ir(), reader) == group.size &&
           std::ranges::all_of(fused.roots.all.at(reader).accesses, [&](const Access& access) {
             return access.source != target || access.place == element(group.size);
           });
  };
  if (!std::ranges::all_of(readers, is_safe)) return false;
  for (const Id reader : readers) {
    if (const std::size_t other = fused.grouping.group_of.at(reader); other != writer) {
      group.before.insert(other);
      fused.grouping.groups[other].after.insert(writer);
    }
  }
  return true;
}

}  // namespace

void assign_homes(Fused& fused) {
  for (std::size_t i = 0; i < fused.lowered.inputs.size(); ++i)
    fused.homes[fused.lowered.inputs[i]] = {Home::Space::input, static_cast<std::int64_t>(i)};
  std::map<Id, std::vector<Id>> readers;
  for (const auto& [id, root] : fused.roots.all) {
    if (fused.ir()[id].is<kind::Result>()) continue;
    for (const Access& access : root.accesses) {
      const Id source = access.source;
      if (fused.ir()[source].is<kind::Given>()) {
        fused.homes.try_emplace(source, Home{Home::Space::state, source});
        readers[source].push_back(id);
      } else if (fused.ir()[source].is<kind::Constant>()) {
        fused.homes[source] = {Home::Space::constant};
      } else if (fused.grouping.group_of.at(source) != fused.grouping.group_of.at(id)) {
        fused.homes[source] = {};
      }
    }
  }
  for (std::size_t i = 0; i < fused.roots.outputs.size(); ++i) {
    if (const auto root = fused.roots.outputs[i])
      fused.homes[*root] = {Home::Space::output, static_cast<std::int64_t>(i)};
  }
  for (std::size_t i = 0; i < fused.roots.updates.size(); ++i) {
    if (!fused.roots.updates[i]) continue;
    const Id root = *fused.roots.updates[i];
    const Id target = fused.lowered.updates[i].first;
    fused.homes[target] = {Home::Space::state, target};
    if (write_in_place(fused, root, target, readers[target])) {
      fused.homes[root] = fused.homes[target];
      fused.overwritten[root] = target;
    } else {
      fused.homes[root] = {};
      fused.late_copies.emplace_back(root, target);
    }
  }
}

}  // namespace outlive::detail::codegen
