// A root is stored only if another kernel reads it, or it is an output or an update.

#include "codegen/fuse/fused.hpp"

namespace outlive::detail::codegen {
namespace {

using Readers = std::map<Id, std::vector<Id>>;

// Has the writer's group wait for those of all other readers, unless one of them waits for it.
bool write_last(Fused& fused, std::size_t writer, const std::vector<Id>& readers) {
  Grouping& grouping = fused.grouping;
  const auto comes_later = [&](Id reader) {
    const std::size_t other = grouping.group_of.at(reader);
    return other != writer && grouping.leads(writer, other);
  };
  if (std::ranges::any_of(readers, comes_later)) return false;
  for (const Id reader : readers) {
    if (const std::size_t other = grouping.group_of.at(reader); other != writer) {
      grouping.groups[writer].before.insert(other);
      grouping.groups[other].after.insert(writer);
    }
  }
  return true;
}

// The writer must itself read only the element that it overwrites.
bool write_in_place(Fused& fused, Id root, Id target, const std::vector<Id>& readers) {
  const std::size_t writer = fused.grouping.group_of.at(root);
  const Group& group = fused.grouping.groups[writer];
  const auto is_safe = [&](Id reader) {
    if (fused.grouping.group_of.at(reader) != writer) return true;
    return group.per_element(fused.ir()[root]) && domain(fused.ir(), reader) == group.size &&
           std::ranges::all_of(fused.roots.all.at(reader).accesses, [&](const Access& access) {
             return access.source != target || access.place == element(group.size);
           });
  };
  return std::ranges::all_of(readers, is_safe) && write_last(fused, writer, readers);
}

bool is_result(const Fused& fused, Id id) {
  return std::ranges::count(fused.roots.outputs, id) + std::ranges::count(fused.roots.updates, id) >
         0;
}

// Whether a Store may write into a leaf: only if a chain of Stores leads from there to its update.
bool leads_to_its_update(const Fused& fused, Id store, Id leaf) {
  for (std::size_t i = 0; i < fused.roots.updates.size(); ++i) {
    if (fused.lowered.updates[i].first != leaf || !fused.roots.updates[i]) continue;
    for (Id id = *fused.roots.updates[i]; fused.ir()[id].is<kind::Store>();
         id = fused.ir()[id].inputs[0]) {
      if (id == store) return id == *fused.roots.updates[i] || !is_result(fused, id);
    }
  }
  return false;
}

// A Store that is left out here starts from a copy of its first input.
void store_in_place(Fused& fused, Id store, const std::vector<Id>& readers) {
  const Id x = fused.ir()[store].inputs[0];
  const Id storage = fused.storage(x);
  if (is_result(fused, x) || std::ranges::count(readers, store) > 1 ||
      (fused.ir()[storage].is_leaf() && !leads_to_its_update(fused, store, storage)) ||
      !write_last(fused, fused.grouping.group_of.at(store), readers)) {
    return;
  }
  fused.overwritten[store] = x;
  if (fused.homes[store].space == Home::Space::output) fused.homes[storage] = fused.homes[store];
  for (Id id = store; id != storage; id = fused.overwritten.at(id))
    fused.homes[id] = fused.homes[storage];
}

// Gives a home to all that a kernel reads from memory, and lists who reads it.
Readers house_what_is_read(Fused& fused) {
  Readers readers;
  for (const auto& [id, root] : fused.roots.all) {
    if (fused.ir()[id].is<kind::Result>()) continue;
    for (const Access& access : root.accesses) {
      const Id source = access.source;
      readers[source].push_back(id);
      if (fused.ir()[source].is<kind::Given>()) {
        fused.homes.try_emplace(source, Home{Home::Space::state, source});
      } else if (fused.ir()[source].is<kind::Constant>()) {
        fused.homes[source] = {Home::Space::constant};
      } else if (fused.grouping.group_of.at(source) != fused.grouping.group_of.at(id)) {
        fused.homes[source] = {};
      }
    }
  }
  return readers;
}

}  // namespace

void assign_homes(Fused& fused) {
  for (std::size_t i = 0; i < fused.lowered.inputs.size(); ++i)
    fused.homes[fused.lowered.inputs[i]] = {Home::Space::input, static_cast<std::int64_t>(i)};
  Readers readers = house_what_is_read(fused);
  for (std::size_t i = 0; i < fused.roots.outputs.size(); ++i) {
    if (const auto root = fused.roots.outputs[i])
      fused.homes[*root] = {Home::Space::output, static_cast<std::int64_t>(i)};
  }
  for (const auto& [id, root] : fused.roots.all) {
    if (fused.ir()[id].is<kind::Store>())
      store_in_place(fused, id, readers[fused.ir()[id].inputs[0]]);
  }
  for (std::size_t i = 0; i < fused.roots.updates.size(); ++i) {
    if (!fused.roots.updates[i]) continue;
    const Id root = *fused.roots.updates[i];
    const Id target = fused.lowered.updates[i].first;
    fused.homes.try_emplace(target, Home{Home::Space::state, target});
    if (fused.storage(root) == target) continue;
    if (!fused.ir()[root].is<kind::Store>() &&
        write_in_place(fused, root, target, readers[target])) {
      fused.homes[root] = fused.homes[target];
      fused.overwritten[root] = target;
    } else {
      fused.homes[root] = {};
      fused.late_copies.emplace_back(root, target);
    }
  }
}

}  // namespace outlive::detail::codegen
