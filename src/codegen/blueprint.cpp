#include "codegen/blueprint.hpp"

#include "codegen/arena.hpp"
#include "codegen/emit/source.hpp"
#include "codegen/passes.hpp"
#include "core/quoting.hpp"

namespace outlive::detail::codegen {
namespace {

// A kernel's parameters take up to 4 KiB on every GPU.
constexpr std::size_t max_pointers = 480;
constexpr std::size_t max_functions = 12;
constexpr std::size_t max_cpu_source_bytes = 24 << 10;

// Memory is not used again until so many steps later, or a branch would wait for one beside it. An
// array that fills the card gains nothing by that.
constexpr std::size_t steps_side_by_side = 8;
constexpr std::int64_t max_bytes_side_by_side = 8 << 20;

Part emit(Body body) {
  const bool on_gpu = body.target.on_gpu();
  switch (body.group.form) {
    case Group::Form::merge: return merge_pass(std::move(body));
    case Group::Form::product: return (on_gpu ? gpu_product : cpu_product)(std::move(body));
    default: return (on_gpu ? gpu_sweep : cpu_sweep)(std::move(body));
  }
}

// Parts share a launch if none can hold the others up: they are alike, or short, or come last.
class Sharing {
 public:
  Sharing(const Target& target, bool last) : target_(target), last_(last) {}

  bool admits(const Step& step, const Part& part) const {
    if (!target_.on_gpu() || step.call || step.parts[0].function.threads != part.function.threads)
      return false;
    std::size_t pointers = part.pointers.size();
    std::size_t functions = 0;
    bool known = false;
    bool mixes = may_mix(part);
    for (std::size_t i = 0; i < step.parts.size(); ++i) {
      const Part& other = step.parts[i];
      pointers += other.pointers.size();
      functions += i == 0 || other.function != step.parts[i - 1].function ? 1 : 0;
      known = known || other.function == part.function;
      mixes = mixes && may_mix(other);
    }
    return pointers <= max_pointers && (known || (mixes && functions < max_functions));
  }

 private:
  bool may_mix(const Part& part) const {
    return last_ || 2 * part.function.blocks <= target_.device.multiprocessors;
  }

  const Target& target_;
  bool last_;
};

}  // namespace

Blueprint::Blueprint(const Schedule& schedule, Target on)
    : target(std::move(on)), fused(run_passes(schedule, target)) {
  for (std::size_t stage = 0; stage < fused.stages.size(); ++stage) add_stage(stage);
  target.on_gpu() ? write_gpu_sources() : write_cpu_sources();
  place_arrays();
}

void Blueprint::add_stage(std::size_t stage) {
  const Sharing sharing(target, stage >= fused.first_deferred_stage);
  const auto first = std::ssize(steps);
  for (const std::size_t index : fused.stages[stage]) {
    const Group& group = fused.grouping.groups[index];
    if (group.form == Group::Form::call) {
      steps.push_back({.call = index});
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

void Blueprint::write_gpu_sources() {
  std::map<std::string, std::size_t> known;
  for (Step& step : steps) {
    if (step.call) continue;
    std::vector<const Function*> functions;
    functions.reserve(step.parts.size());
    for (const Part& part : step.parts) functions.push_back(&part.function);
    jit::Source source = gpu_source(functions, step.parts[0].summary, target.options.numerics);
    const auto [entry, added] = known.try_emplace(source.code, sources.size());
    if (added) sources.push_back(std::move(source));
    step.source = entry->second;
  }
}

void Blueprint::write_cpu_sources() {
  std::map<std::string, std::pair<std::size_t, int>> known;
  std::vector<std::vector<const Function*>> units;
  std::size_t bytes = max_cpu_source_bytes;
  for (Step& step : steps) {
    if (step.call) continue;
    const Function& function = step.parts[0].function;
    if (!known.contains(function.code)) {
      if (bytes >= max_cpu_source_bytes) {
        bytes = 0;
        units.emplace_back();
        pointer_counts.push_back(0);
      }
      bytes += function.code.size();
      known[function.code] = {units.size() - 1, static_cast<int>(units.back().size())};
      units.back().push_back(&function);
      pointer_counts.back() = std::max(pointer_counts.back(), function.pointer_types.size());
    }
    std::tie(step.source, step.function) = known[function.code];
  }
  for (std::size_t i = 0; i < units.size(); ++i)
    sources.push_back(cpu_source(units[i], pointer_counts[i]));
}

std::map<std::int64_t, Id> Blueprint::results(const Step& step) const {
  std::map<std::int64_t, Id> found;
  for (const Id id : std::span(fused.grouping.groups[*step.call].roots).subspan(1))
    found[fused.ir()[id].as<kind::Result>().which] = id;
  return found;
}

void Blueprint::place_arrays() {
  const Ir& ir = fused.ir();
  std::map<Id, Lifetime> lifetimes;
  const auto use = [&](Id node, std::size_t step) {
    const Id id = fused.storage(node);
    if (fused.homes[id].space != Home::Space::arena) return;
    const std::int64_t bytes = ir[id].bytes();
    Lifetime& lifetime = lifetimes.try_emplace(id, Lifetime{bytes, step, step}).first->second;
    lifetime.last =
        step + (target.on_gpu() && bytes <= max_bytes_side_by_side ? steps_side_by_side : 0);
  };
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const Part& part : steps[i].parts) {
      for (const Part::Pointer& pointer : part.pointers) use(pointer.node, i);
    }
    if (!steps[i].call) continue;
    for (const Id input : ir[fused.grouping.groups[*steps[i].call].roots[0]].inputs) use(input, i);
    for (const auto& [which, id] : results(steps[i])) use(id, i);
  }
  for (const auto& [root, given] : fused.late_copies) use(root, steps.size());

  std::vector<Lifetime> all;
  all.reserve(lifetimes.size());
  for (const auto& [id, lifetime] : lifetimes) all.push_back(lifetime);
  const Arena arena = lay_out(all);
  arena_bytes = arena.bytes;
  for (std::size_t i = 0; const auto& [id, lifetime] : lifetimes)
    fused.homes[id].where = arena.offsets[i++];
  for (auto& [id, home] : fused.homes) {
    if (home.space == Home::Space::arena) home = fused.homes.at(fused.storage(id));
    if (home.space == Home::Space::constant)
      home.where = std::exchange(constant_bytes, constant_bytes + aligned(ir[id].bytes()));
  }
}

std::string Blueprint::describe() const {
  std::string all =
      text("{} steps on {} in {} numerics; {} of working memory, {} of constants\n",
           steps.size() + fused.late_copies.size(), target.device.name, target.options.numerics,
           byte_count(arena_bytes), byte_count(constant_bytes));
  std::size_t number = 0;
  for (const Step& step : steps) {
    all += text("{:>4}  ", ++number);
    if (step.call) {
      const auto& call = fused.ir()[fused.grouping.groups[*step.call].roots[0]].as<kind::Call>();
      all += text("{}: {}\n", call.title, call.reason);
      continue;
    }
    std::int64_t blocks = 0;
    std::string parts;
    for (std::size_t first = 0, count = 0; first < step.parts.size(); first += count) {
      const Part& part = step.parts[first];
      for (count = 0;
           first + count < step.parts.size() && step.parts[first + count].function == part.function;
           ++count)
        blocks += part.function.blocks;
      parts += text("        {}{}\n", count > 1 ? text("{} times ", count) : "", part.summary);
    }
    all += target.on_gpu() ? text("kernel {}, generated: {} blocks of {} threads\n", step.source,
                                  blocks, step.parts[0].function.threads)
                           : text("kernel {} part {}, generated: {} tasks\n", step.source,
                                  step.function, blocks);
    all += parts;
  }
  for (const auto& [root, given] : fused.late_copies) {
    all +=
        text("{:>4}  copy to {}: its old contents are read too late to be overwritten in place\n",
             ++number, quoted_in_hex(fused.ir()[given].as<kind::Given>().name));
  }
  return all;
}

}  // namespace outlive::detail::codegen
