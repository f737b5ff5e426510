// From groups to commands, and to places in the arena.

#include "codegen/arena.hpp"
#include "codegen/blueprint.hpp"
#include "codegen/passes.hpp"

namespace outlive::detail::codegen {
namespace {

// A kernel's parameters take up to 4 KiB on every GPU.
constexpr std::size_t max_pointers = 480;
constexpr std::size_t max_functions = 12;

// Memory is not used again until so many steps later, or a branch would wait for one beside it. An
// array that fills the card gains nothing by that.
constexpr std::size_t steps_side_by_side = 8;
constexpr std::int64_t max_bytes_side_by_side = 8 << 20;

Part emit(Body body) {
  const bool on_gpu = body.target.on_gpu();
  switch (body.group.form) {
    case Group::Form::merge: return merge_pass(std::move(body));
    case Group::Form::store: return store_pass(std::move(body));
    case Group::Form::attention: return attention_pass(std::move(body));
    case Group::Form::product: return (on_gpu ? gpu_product : cpu_product)(std::move(body));
    default: return (on_gpu ? gpu_sweep : cpu_sweep)(std::move(body));
  }
}

// Parts share a launch if none can hold the others up: they are alike, or short, or come last.
class Sharing {
 public:
  Sharing(const Target& target, bool last) : target_(target), last_(last) {}

  bool admits(const Step& step, const Part& part) const {
    if (!target_.on_gpu() || step.parts.empty() || step.parts[0].function.resident != 0 ||
        part.function.resident != 0 || step.parts[0].function.threads != part.function.threads ||
        !step.parts[0].function.blocks.fixed() || !part.function.blocks.fixed())
      return false;
    std::size_t pointers = part.pointers.size() + part.function.symbols.size();
    std::size_t functions = 0;
    bool known = false;
    bool mixes = may_mix(part);
    for (std::size_t i = 0; i < step.parts.size(); ++i) {
      const Part& other = step.parts[i];
      pointers += other.pointers.size() + other.function.symbols.size();
      functions += i == 0 || other.function != step.parts[i - 1].function ? 1 : 0;
      known = known || other.function == part.function;
      mixes = mixes && may_mix(other);
    }
    return pointers <= max_pointers && (known || (mixes && functions < max_functions));
  }

 private:
  bool may_mix(const Part& part) const {
    return last_ || 2 * part.function.blocks.value() <= target_.device.multiprocessors;
  }

  const Target& target_;
  bool last_;
};

Step call_step(const Node& node, Id id, const Target& target) {
  Step step{.call = id};
  const calls::Command& command = node.as<kind::Call>().command;
  if (const auto* loop = std::get_if<calls::While>(&command))
    step.bodies.emplace_back(*loop->body, target);
  if (const auto* choice = std::get_if<calls::If>(&command)) {
    step.bodies.emplace_back(*choice->then, target);
    step.bodies.emplace_back(*choice->otherwise, target);
  }
  return step;
}

void add_stage(Procedure& procedure, std::size_t stage, const Target& target) {
  const Fused& fused = procedure.fused;
  std::vector<Step>& steps = procedure.steps;
  const Sharing sharing(target, stage >= fused.first_deferred_stage);
  for (const std::size_t index : fused.stages[stage]) {
    const Id id = fused.grouping.groups[index].roots[0];
    if (fused.ir()[id].is<kind::Store>() && !fused.overwritten.contains(id))
      steps.push_back({.copy = id});
  }
  const auto first = std::ssize(steps);
  for (const std::size_t index : fused.stages[stage]) {
    const Group& group = fused.grouping.groups[index];
    if (group.form == Group::Form::call) {
      steps.push_back(call_step(fused.ir()[group.roots[0]], group.roots[0], target));
      continue;
    }
    Part part = emit(Body(fused, group, target));
    const auto step =
        std::find_if(std::max(steps.begin() + first,
                              steps.end() - std::min<std::int64_t>(std::ssize(steps), 16)),
                     steps.end(), [&](const Step& each) { return sharing.admits(each, part); });
    std::vector<Part>& parts = (step == steps.end() ? steps.emplace_back() : *step).parts;
    parts.insert(std::ranges::find(parts, part.function, &Part::function), std::move(part));
  }
}

std::map<Id, Lifetime> lifetimes_in(Procedure& procedure, const Target& target) {
  Fused& fused = procedure.fused;
  const Ir& ir = fused.ir();
  std::map<Id, Lifetime> lifetimes;
  const auto use = [&](Id node, std::size_t step, std::int64_t least_bytes = 0) {
    const Id id = fused.storage(node);
    if (fused.homes[id].space != Home::Space::arena) return;
    const std::int64_t bytes = std::max(ir[id].bytes(), least_bytes);
    Lifetime& lifetime = lifetimes.try_emplace(id, Lifetime{bytes, step, step}).first->second;
    lifetime.last =
        step + (target.on_gpu() && bytes <= max_bytes_side_by_side ? steps_side_by_side : 0);
  };
  for (std::size_t i = 0; const Step& step : procedure.steps) {
    for (const Part& part : step.parts) {
      for (const Part::Pointer& pointer : part.pointers) use(pointer.node, i);
    }
    if (step.copy) {
      use(*step.copy, i);
      use(ir[*step.copy].inputs[0], i);
    }
    if (step.call) {
      for (const Id input : ir[*step.call].inputs) use(input, i);
      for (const auto& [which, id] : procedure.results(*step.call)) use(id, i);
    }
    if (!step.bodies.empty())
      use(*step.call, i, std::max(step.bodies.front().arena_bytes, step.bodies.back().arena_bytes));
    ++i;
  }
  for (const auto& [root, given] : fused.late_copies) use(root, procedure.steps.size());
  return lifetimes;
}

void place_arrays(Procedure& procedure, const Target& target) {
  Fused& fused = procedure.fused;
  const std::map<Id, Lifetime> lifetimes = lifetimes_in(procedure, target);
  std::vector<Lifetime> all;
  all.reserve(lifetimes.size());
  for (const auto& [id, lifetime] : lifetimes) all.push_back(lifetime);
  const Arena arena = lay_out(all);
  procedure.arena_bytes = arena.bytes;
  for (std::size_t i = 0; const auto& [id, lifetime] : lifetimes)
    fused.homes[id].where = arena.offsets[i++];
  for (auto& [id, home] : fused.homes) {
    if (home.space == Home::Space::arena) home = fused.homes.at(fused.storage(id));
  }
}

}  // namespace

Procedure::Procedure(Lowered lowered, const Target& target)
    : fused(run_passes(std::move(lowered))) {
  for (std::size_t stage = 0; stage < fused.stages.size(); ++stage) add_stage(*this, stage, target);
  place_arrays(*this, target);
}

std::map<std::int64_t, Id> Procedure::results(Id call) const {
  std::map<std::int64_t, Id> found;
  const Group& group = fused.grouping.groups[fused.grouping.group_of.at(call)];
  for (const Id id : std::span(group.roots).subspan(1))
    found[fused.ir()[id].as<kind::Result>().which] = id;
  return found;
}

}  // namespace outlive::detail::codegen
