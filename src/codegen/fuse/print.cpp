#include "codegen/fuse/print.hpp"

#include "codegen/ir/print.hpp"

namespace outlive::detail::codegen {
namespace {

std::string name_of(const Home& home) {
  switch (home.space) {
    case Home::Space::input: return text("input {}", home.where);
    case Home::Space::output: return text("output {}", home.where);
    case Home::Space::state: return "the state";
    case Home::Space::constant: return "the constants";
    case Home::Space::arena: break;
  }
  return "the arena";
}

}  // namespace

std::string print(const Fused& fused) {
  std::map<Id, std::string> notes;
  const auto note = [&](Id id, const std::string& words) {
    std::string& all = notes[id];
    all += (all.empty() ? "" : ", ") + words;
  };
  for (const auto& [id, root] : fused.roots.all) note(id, "root");
  for (const auto& [id, group] : fused.grouping.group_of) note(id, text("group {}", group));
  for (const auto& [id, home] : fused.homes) note(id, "in " + name_of(home));
  for (const auto& [id, other] : fused.overwritten) note(id, text("over %{}", other));
  for (std::size_t stage = 0; stage < fused.stages.size(); ++stage) {
    for (const std::size_t group : fused.stages[stage]) {
      for (const Id id : fused.grouping.groups[group].roots) note(id, text("stage {}", stage));
    }
  }
  return print(fused.lowered, notes);
}

}  // namespace outlive::detail::codegen
