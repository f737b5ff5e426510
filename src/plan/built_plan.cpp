#include "plan/built_plan.hpp"

#include "backend/platform.hpp"
#include "core/internals.hpp"
#include "device/graph.hpp"
#include "device/internal_memory.hpp"
#include "plan/binding.hpp"
#include "plan/tensor_core_check.hpp"

namespace outlive::detail {
namespace {

// With the headers, since a product is a few lines that expand one of them.
std::size_t length_of(const jit::Source& source) {
  std::size_t length = source.code.size();
  for (const auto& [name, code] : source.headers) length += code.size();
  return length;
}

}  // namespace

codegen::Target target_of(const Device& device, const PlanOptions& options) {
  if (options.numerics > Numerics::exact_tensor_core)
    refuse("compile: {} is not a Numerics", static_cast<int>(options.numerics));
  if (is_exact(options.numerics) && options.allow_tf32)
    refuse("compile: TF32 cannot give the bits of `{}`", options.numerics);
  const auto known = std::make_shared<std::map<Library, std::string>>();
  const auto obstacle = [known, backend = device.info().backend](Library library) {
    if (!known->contains(library)) {
      const LibraryState state = platform(backend).probe(library);
      (*known)[library] =
          state.status == LibraryStatus::ready ? "" : unavailable(library, state).what();
    }
    return known->at(library);
  };
  return {device.info(), options, obstacle,
          [device] { return tensor_cores_follow_the_rule(device); }};
}

BuiltPlan::BuiltPlan(Network of, Entry which, Device on, codegen::Blueprint design)
    : network(std::move(of)),
      entry(std::move(which)),
      device(std::move(on)),
      blueprint(std::move(design)) {
  // A plan that cannot fit is refused now, before the compilers start.
  arena();

  // The longest first, so that the compilers end together.
  std::multimap<std::size_t, std::size_t, std::greater<>> by_length;
  for (const jit::Source& source : blueprint.sources)
    by_length.emplace(length_of(source), by_length.size());
  std::vector<Future<jit::Kernel>> compiled(blueprint.sources.size());
  for (const auto& [length, index] : by_length)
    compiled[index] = device.compile(blueprint.sources[index]);

  constants();
  for (const auto& kernel : compiled) kernels.push_back(kernel.get());
}

// No lock is held during `make`, which may wait. Threads that race there each get their own bytes.
View BuiltPlan::WeakBytes::get_or(const std::function<View()>& make) {
  std::unique_lock lock(mutex_);
  if (const auto alive = allocation_.lock()) return dense_view(alive, DType::u8, {alive->size});
  lock.unlock();
  View made = make();
  lock.lock();
  allocation_ = Internals::allocation(made);
  return made;
}

View BuiltPlan::arena() const {
  return arena_.get_or(
      [&] { return internal_scratch(device, DType::u8, {blueprint.arena_bytes}); });
}

View BuiltPlan::constants() const {
  if (blueprint.constant_bytes == 0) return {};
  return constants_.get_or([&] {
    std::vector<unsigned char> bytes(blueprint.constant_bytes);
    for (const auto& [offset, tensor] : blueprint.constants)
      std::ranges::copy(bytes_of(tensor), bytes.begin() + offset);
    View uploaded = device.upload(bytes, sealed);
    kept_constants_.keep(Internals::allocation(uploaded));
    return uploaded;
  });
}

Graph BuiltPlan::record(const LoadedState& state, const std::vector<View>& inputs,
                        const std::vector<View>& outputs) const {
  if (&Internals::runtime(state.device) != &Internals::runtime(device))
    refuse("run: the State belongs to another Device");
  return record_graph(device, commands_of_run(*this, state, inputs, outputs),
                      blueprint.runs_in_a_row() ? serial_order : find_order);
}

}  // namespace outlive::detail
