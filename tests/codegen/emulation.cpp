#include "codegen/emulation.hpp"

#include "codegen/own_source.hpp"
#include "plan/built_plan.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using detail::text;
using detail::codegen::Blueprint;

constexpr const char* threads_header =
#include "embedded/../tests/codegen/threads.cuh.inc"
    ;
constexpr const char* tensor_cores_header =
#include "embedded/../tests/codegen/tensor_cores.cuh.inc"
    ;

// The launch's shared memory becomes an array of its size.
void fix_shared_memory(std::string& code, std::int64_t bytes) {
  constexpr std::string_view dynamic = "extern __shared__ __align__(1024) char shared[]";
  if (const auto at = code.find(dynamic); at != std::string::npos)
    code.replace(at, dynamic.size(), text("__shared__ __align__(1024) char shared[{}]", bytes));
}

std::vector<detail::codegen::Step*> launches_of(detail::codegen::Procedure& procedure) {
  std::vector<detail::codegen::Step*> launches;
  for (auto& step : procedure.steps) {
    if (!step.parts.empty()) launches.push_back(&step);
    for (auto& body : step.bodies) launches = detail::chained(launches, launches_of(body));
  }
  return launches;
}

// All kernels become one for the CPU, which takes the number of the one to run.
void move_to_cpu(Blueprint& blueprint) {
  constexpr std::string_view opening = "namespace outlive::generated";
  std::string code = std::string(threads_header) + tensor_cores_header;
  std::string calls;
  std::set<std::size_t> written;
  std::size_t most = 1;
  detail::codegen::HostSymbols symbols;
  for (const auto& [source, own] : blueprint.symbols) symbols.insert(own.begin(), own.end());
  for (detail::codegen::Step* launch : launches_of(blueprint)) {
    auto& step = *launch;
    std::string arguments;
    std::size_t count = 0;
    for (const auto& part : step.parts) count += part.pointers.size();
    for (std::size_t i = 0; i < count; ++i) arguments += text("{}a[{}]", i > 0 ? ", " : "", i);
    for (const auto& [name, extent] : blueprint.symbols.at(step.source))
      arguments += text(", *(long*)a[-{}]", 1 + std::distance(symbols.begin(), symbols.find(name)));
    most = std::max(most, count);
    if (written.insert(step.source).second) {
      jit::Source& source = blueprint.sources[step.source];
      const std::string space = text("::kernel{}", step.source);
      fix_shared_memory(source.code, step.parts[0].function.shared_bytes);
      code += source.code.insert(source.code.find(opening) + opening.size(), space);
      calls +=
          text("if (which == {}) emulator::run_block([](void** a) {{ {}({}); }}, all + {}, {});\n",
               step.source, source.name.insert(source.name.rfind("::"), space), arguments,
               symbols.size(), step.parts[0].function.threads);
    }
    step.function = static_cast<int>(std::exchange(step.source, 0));
    step.parts[0].function.threads = 1;
  }
  std::string parameters;
  std::string all;
  for (std::size_t i = 0; i < most; ++i) {
    parameters += text(", void* a{}", i);
    all += text("a{}, ", i);
  }
  for (const auto& [name, extent] : symbols) {  // They lie before the pointers, backwards.
    parameters += text(", long n_{}", name);
    all.insert(0, text("&n_{}, ", name));
  }
  code += text("void kernel(int which{}) {{\nvoid* all[]{{{}}};\n{}}}\n", parameters, all, calls);
  const bool contracts = std::ranges::any_of(blueprint.sources, [](const jit::Source& source) {
    return std::ranges::count(source.options, "--fmad=false") == 0;
  });
  blueprint.sources = {detail::generated_source(Backend::cpu, code, "kernel")};
  std::vector<std::string>& options = blueprint.sources[0].options;
  options.insert(options.end(), {"-fcf-protection=none", "-fsanitize=alignment,bounds",
                                 "-fsanitize-undefined-trap-on-error"});
  options.push_back(text("-DOUTLIVE_NUMERICS={}", blueprint.target.exact() ? 0 : 1));
  // Only an optimising compiler contracts, and that takes far longer.
  options.emplace_back(contracts ? "-ffp-contract=fast" : "-O0");
  blueprint.pointer_counts = {{0, most}};
  blueprint.symbols = {{0, symbols}};
  blueprint.target.device.backend = Backend::cpu;
}

}  // namespace

Blueprint gpu_blueprint(const Network& network, const Entry& entry, Numerics numerics,
                        const Card& card) {
  const DeviceInfo device{.name = "cuda:0",
                          .backend = Backend::cuda,
                          .compute_capability = card.capability,
                          .multiprocessors = card.multiprocessors};
  return {detail::Schedule(network, entry, "compile"),
          {device,
           {.numerics = numerics},
           [](Library /*library*/) { return ""; },
           [card] { return card.follows_the_rule; }}};
}

Plan emulated(const Network& network, const Entry& entry, Blueprint blueprint) {
  const ScopedVariable worker("OUTLIVE_WORKER", built("lib/outlive/outlive-worker"));
  return emulated(Device::open("cpu", {.spares = 0}), network, entry, std::move(blueprint));
}

Plan emulated(const Device& cpu, const Network& network, const Entry& entry, Blueprint blueprint) {
  move_to_cpu(blueprint);
  Plan plan;
  detail::PlanAccess::built(plan) =
      std::make_shared<detail::BuiltPlan>(network, entry, cpu, std::move(blueprint));
  return plan;
}

Compile emulating(Numerics numerics) {
  return [numerics](const Network& network, const Entry& entry) {
    return emulated(network, entry, gpu_blueprint(network, entry, numerics));
  };
}

void EmulatingLauncher::launch(const detail::codegen::StridedKernel& kernel,
                               const detail::codegen::StridedLaunch& launch) {
  const auto source = [&](Backend /*backend*/) {
    const jit::Source own = kernel.source(Backend::cuda);
    jit::Source moved = detail::generated_source(Backend::cpu, threads_header + own.code,
                                                 text("emulator::whole<{}>", own.name));
    moved.options.insert(moved.options.end(),
                         {"-O0", "-fcf-protection=none", "-fsanitize=alignment,bounds",
                          "-fsanitize-undefined-trap-on-error"});
    return moved;
  };
  on_cpu_.launch({"emulated " + kernel.name, source}, launch);
}

}  // namespace outlive::test
