#include "codegen/blueprint.hpp"

#include "codegen/arena.hpp"
#include "codegen/emit/source.hpp"
#include "codegen/lower/lower.hpp"
#include "core/quoting.hpp"

namespace outlive::detail::codegen {
namespace {

constexpr std::size_t max_cpu_source_bytes = 24 << 10;

// Blocks that start early go wherever there is room. So where there is about one for each
// multiprocessor, each takes over half of its shared memory.
void spread_evenly(Function& function, const DeviceInfo& device) {
  const std::int64_t blocks = function.blocks.most();
  if (device.compute_capability.major == 9 && function.resident == 1 &&
      blocks <= device.multiprocessors && 2 * blocks > device.multiprocessors)
    function.shared_bytes = std::max<std::int64_t>(function.shared_bytes, 116 << 10);
}

std::string describe_launch(const Step& step, const Target& target, const std::string& indent) {
  Extent blocks = 0;
  std::string parts;
  for (std::size_t first = 0, count = 0; first < step.parts.size(); first += count) {
    const Part& part = step.parts[first];
    for (count = 0;
         first + count < step.parts.size() && step.parts[first + count].function == part.function;
         ++count)
      blocks = blocks + part.function.blocks;
    parts +=
        text("{}        {}{}\n", indent, count > 1 ? text("{} times ", count) : "", part.summary);
  }
  return (target.on_gpu() ? text("kernel {}, generated: {} blocks of {} threads\n", step.source,
                                 blocks, step.parts[0].function.threads)
                          : text("kernel {} part {}, generated: {} tasks\n", step.source,
                                 step.function, blocks)) +
         parts;
}

std::string describe_steps(const Procedure& procedure, const Target& target,
                           const std::string& indent) {
  const Ir& ir = procedure.fused.ir();
  std::string all;
  std::size_t number = 0;
  for (const Step& step : procedure.steps) {
    all += text("{}{:>4}  ", indent, ++number);
    if (step.call) {
      const auto& call = ir[*step.call].as<kind::Call>();
      all += text("{}: {}\n", call.title, call.reason);
    } else if (step.copy) {
      all += text("copy {} elements to store into: the old ones are still needed\n",
                  ir[*step.copy].size);
    } else {
      all += describe_launch(step, target, indent);
    }
    for (const Procedure& body : step.bodies) {
      if (&body != step.bodies.data()) all += indent + "      else\n";
      all += describe_steps(body, target, indent + "      ");
    }
  }
  for (const auto& [root, given] : procedure.fused.late_copies) {
    all +=
        text("{}{:>4}  copy to {}: its old contents are read too late to be overwritten in place\n",
             indent, ++number, quoted_in_hex(ir[given].as<kind::Given>().name));
  }
  return all;
}

}  // namespace

Blueprint::Blueprint(const Schedule& schedule, Target on)
    : Procedure(lower(schedule, on), on), target(std::move(on)) {
  std::vector<Step*> launches;
  gather_from(*this, launches);
  target.on_gpu() ? write_gpu_sources(launches) : write_cpu_sources(launches);
}

// Places its constants, takes the sources of users' kernels, and lists its launches.
void Blueprint::gather_from(Procedure& procedure, std::vector<Step*>& launches) {
  const Ir& ir = procedure.fused.ir();
  for (auto& [id, home] : procedure.fused.homes) {
    if (home.space != Home::Space::constant) continue;
    home.where = std::exchange(constant_bytes, constant_bytes + aligned(ir[id].bytes()));
    constants.emplace_back(home.where, *ir[id].contents());
  }
  for (Step& step : procedure.steps) {
    if (!step.parts.empty()) launches.push_back(&step);
    for (Procedure& body : step.bodies) gather_from(body, launches);
    if (!step.call) continue;
    if (const auto* own =
            std::get_if<calls::UserKernel>(&ir[*step.call].as<kind::Call>().command)) {
      step.source = sources.size();
      sources.push_back(own->call->source);
    }
  }
}

void Blueprint::write_gpu_sources(const std::vector<Step*>& launches) {
  // Among branches, a kernel that waits would take the room of one that could work.
  const bool early = target.may_start_early() && runs_in_a_row();
  std::map<std::string, std::size_t> known;
  for (Step* step : launches) {
    if (early) spread_evenly(step->parts[0].function, target.device);
    std::vector<const Function*> functions;
    functions.reserve(step->parts.size());
    for (const Part& part : step->parts) functions.push_back(&part.function);
    jit::Source source =
        gpu_source(functions, step->parts[0].summary, target.options.numerics, early);
    const auto [entry, added] = known.try_emplace(source.code, sources.size());
    if (added) sources.push_back(std::move(source));
    step->source = entry->second;
    symbols[step->source] = symbols_of(functions);
  }
}

void Blueprint::write_cpu_sources(const std::vector<Step*>& launches) {
  std::map<std::string, std::pair<std::size_t, int>> known;
  std::vector<std::vector<const Function*>> units;
  std::size_t bytes = max_cpu_source_bytes;
  for (Step* step : launches) {
    const Function& function = step->parts[0].function;
    if (!known.contains(function.code)) {
      if (bytes >= max_cpu_source_bytes) {
        bytes = 0;
        units.emplace_back();
      }
      const std::size_t source = sources.size() + units.size() - 1;
      bytes += function.code.size();
      known[function.code] = {source, static_cast<int>(units.back().size())};
      units.back().push_back(&function);
      pointer_counts[source] = std::max(pointer_counts[source], function.pointer_types.size());
    }
    std::tie(step->source, step->function) = known[function.code];
  }
  for (const auto& unit : units) {
    symbols[sources.size()] = symbols_of(unit);
    sources.push_back(cpu_source(unit, pointer_counts[sources.size()]));
  }
}

// The driver launches a graph without branches at once, and any other node by node. Where most
// steps follow each other anyway, that gains more than the branches do.
bool Blueprint::runs_in_a_row() const {
  return target.on_gpu() && 4 * fused.stages.size() >= 3 * steps.size();
}

std::string Blueprint::describe() const {
  return text("{} steps on {} in {} numerics; {} of working memory, {} of constants\n",
              steps.size() + fused.late_copies.size(), target.device.name, target.options.numerics,
              byte_count(arena_bytes), byte_count(constant_bytes)) +
         describe_steps(*this, target, "");
}

}  // namespace outlive::detail::codegen
