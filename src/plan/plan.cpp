#include "autodiff/ops/all.hpp"
#include "codegen/arena.hpp"
#include "core/arithmetic_mode.hpp"
#include "device/internal_memory.hpp"
#include "plan/built_plan.hpp"

namespace outlive {
namespace {

using detail::BuiltPlan;
using detail::PlanAccess;
using detail::refuse;
using detail::Type;

// More than this travels in jobs of its own, which need little pinned memory.
constexpr std::int64_t max_bytes_in_job = 64 << 20;

BuiltPlan& built(const Plan& plan) {
  if (!plan.valid()) refuse("this Plan is empty: compile makes one");
  return *PlanAccess::built(plan);
}

Type type_of(const Value& value, const detail::Sizes& sizes = {}) {
  return detail::type_of(value).in(sizes);
}

std::int64_t room_for(const Type& type) {
  return detail::codegen::aligned(detail::checked_bytes(type.dtype, type.shape));
}

State load_on(const BuiltPlan& plan, const Parameters& parameters, bool seals) {
  plan.network.check(parameters);
  std::set<std::string> updated;
  for (const Update& update : plan.entry.updates) updated.insert(update.target.name());
  auto state = std::make_shared<detail::LoadedState>(plan.device);
  for (const Value& variable : plan.network.variables()) {
    const std::string name = variable.name();
    const auto bytes = detail::bytes_of(parameters.at(name));
    const View memory = seals && !updated.contains(name)
                            ? plan.device.upload(bytes, sealed)
                            : detail::internal_copy(plan.device, bytes);
    state->views[name] = detail::array_in(memory, 0, type_of(variable));
  }
  return PlanAccess::state(std::move(state));
}

BuiltPlan::Staging staging_for(const BuiltPlan& plan, const detail::Sizes& sizes) {
  BuiltPlan::Staging staging;
  staging.sizes = sizes;
  staging.arena = plan.arena();
  for (const Value& input : plan.entry.inputs)
    staging.inputs.push_back(
        detail::internal_array(plan.device, input.dtype(), type_of(input, sizes).shape));
  std::int64_t bytes = 0;
  for (const Value& output : plan.entry.outputs) bytes += room_for(type_of(output, sizes));
  staging.all_outputs = detail::internal_array(plan.device, DType::u8, {bytes});
  bytes = 0;
  for (const Value& output : plan.entry.outputs) {
    staging.outputs.push_back(detail::array_in(staging.all_outputs, bytes, type_of(output, sizes)));
    bytes += room_for(type_of(output, sizes));
  }
  return staging;
}

// Returns the plan's staging, in which `state` has a graph. Call it under the plan's lock.
std::shared_ptr<BuiltPlan::Staging> staging_with_graph(const std::shared_ptr<BuiltPlan>& plan,
                                                       detail::LoadedState& state,
                                                       const detail::Sizes& sizes) {
  std::shared_ptr<BuiltPlan::Staging> staging = plan->staging.lock();
  if (!staging || staging->sizes != sizes)
    plan->staging = staging = std::make_shared<BuiltPlan::Staging>(staging_for(*plan, sizes));
  if (staging->graphs.contains(&state)) return staging;
  staging->graphs.emplace(&state, plan->record(state, staging->inputs, staging->outputs));
  plan->kept_staging.keep(staging);
  const std::scoped_lock lock(state.mutex);
  state.on_end[plan.get()] = [weak = std::weak_ptr(plan), key = &state] {
    if (const auto alive = weak.lock()) {
      const std::scoped_lock of_plan(alive->mutex);
      if (const auto kept = alive->staging.lock()) kept->graphs.erase(key);
    }
  };
  return staging;
}

}  // namespace

const Entry& Plan::entry() const { return built(*this).entry; }
const Device& Plan::device() const { return built(*this).device; }

State Plan::load(const Parameters& parameters) const {
  return load_on(built(*this), parameters, /*seals=*/false);
}
State Plan::load(const Parameters& parameters, Sealed /*tag*/) const {
  return load_on(built(*this), parameters, /*seals=*/true);
}

Future<std::vector<Tensor>> Plan::run(const State& state, const std::vector<Feed>& feeds,
                                      const SubmitOptions& options) const {
  BuiltPlan& plan = built(*this);
  const auto [fed, sizes] = detail::by_name(plan.network, feeds, "run");
  std::vector<std::span<const unsigned char>> data;
  std::int64_t bytes = 0;
  for (const Value& input : plan.entry.inputs) {
    data.push_back(
        detail::bytes_of(detail::stored(fed, *detail::given_in(detail::node_of(input)), sizes)));
    bytes += std::ssize(data.back());
  }
  std::vector<Type> types;
  types.reserve(plan.entry.outputs.size());
  for (const Value& output : plan.entry.outputs) types.push_back(type_of(output, sizes));

  std::unique_lock lock(plan.mutex);
  const auto kept = staging_with_graph(built_, PlanAccess::loaded(state), sizes);
  const BuiltPlan::Staging& staging = *kept;
  Job job;
  for (std::size_t i = 0; i < data.size(); ++i) {
    const View to = detail::bytes_of(staging.inputs[i]);
    bytes <= max_bytes_in_job ? job.upload(to, data[i])
                              : static_cast<void>(plan.device.upload(to, data[i]));
  }
  // The gaps between outputs travel too, and nothing else would make them valid after a fault.
  if (types.size() > 1) job.add(Fill{staging.all_outputs, 0});
  job.add(staging.graphs.at(&PlanAccess::loaded(state)));
  const View results =
      types.size() == 1 ? detail::bytes_of(staging.outputs[0]) : staging.all_outputs;
  Future<std::vector<unsigned char>> download;
  if (results.size() <= max_bytes_in_job) download = job.download<unsigned char>(results);
  plan.device.submit(std::move(job), options);
  if (!download.valid()) download = plan.device.download<unsigned char>(results);
  lock.unlock();

  return std::move(download).then(
      [types = std::move(types)](const std::vector<unsigned char>& all) {
        std::vector<Tensor> tensors;
        std::int64_t offset = 0;
        for (const Type& type : types) {
          tensors.push_back(detail::tensor_of(type, std::span(all).subspan(offset)));
          offset += room_for(type);
        }
        return tensors;
      });
}

Graph Plan::record(const State& state, const std::vector<View>& inputs,
                   const std::vector<View>& outputs) const {
  return built(*this).record(PlanAccess::loaded(state), inputs, outputs);
}

std::vector<Shape> Plan::output_shapes(const std::vector<Shape>& inputs) const {
  const detail::Sizes sizes = detail::sizes_from("output_shapes", entry().inputs, inputs);
  std::vector<Shape> shapes;
  for (const Value& output : entry().outputs) shapes.push_back(type_of(output, sizes).shape);
  return shapes;
}

std::string Plan::describe() const { return built(*this).blueprint.describe(); }

std::string Plan::source() const {
  std::string all;
  for (int number = 0; const jit::Source& source : built(*this).blueprint.sources)
    all += detail::text("// Kernel {}\n{}\n", number++, source.code);
  return all;
}

std::int64_t Plan::peak_memory() const {
  return built(*this).blueprint.arena_bytes + built(*this).blueprint.constant_bytes;
}

Plan compile(const Network& network, const Entry& entry, const Device& device,
             const PlanOptions& options) {
  const detail::StandardArithmetic standard;
  Plan plan;
  PlanAccess::built(plan) = std::make_shared<BuiltPlan>(
      network, entry, device,
      detail::codegen::Blueprint(detail::Schedule(network, entry, "compile"),
                                 detail::target_of(device, options)));
  return plan;
}

Plan compile(const Network& network, const std::vector<Value>& outputs, const Device& device,
             const PlanOptions& options) {
  return compile(network, detail::entry_for(network, outputs, "compile"), device, options);
}

}  // namespace outlive
