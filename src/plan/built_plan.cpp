#include "plan/built_plan.hpp"

#include <unordered_map>

#include "backend/platform.hpp"
#include "core/internals.hpp"
#include "core/range_map.hpp"
#include "device/internal_memory.hpp"
#include "plan/call_commands.hpp"

namespace outlive::detail {
namespace {

using codegen::Blueprint;
using codegen::Home;
using codegen::Id;
using codegen::Ir;
using codegen::Part;
using codegen::Step;

// Views that a run writes. A search compares only with those whose hulls it meets.
class WrittenViews {
 public:
  // `view` must outlive this object.
  void add(const View& view) {
    by_hull_[Internals::allocation(view).get()].update(
        hull(view), [&](Views& views) { views.push_back(&view); });
  }

  bool overlap(const View& view) const {
    const auto found = by_hull_.find(Internals::allocation(view).get());
    if (found == by_hull_.end()) return false;
    const Region region(view);
    return found->second.any_of(hull(view), [&](Range /*piece*/, const Views& views) {
      return std::ranges::any_of(
          views, [&](const View* other) { return region.overlaps(Region(*other)); });
    });
  }

 private:
  using Views = std::vector<const View*>;

  std::unordered_map<const Allocation*, RangeMap<Views>> by_hull_;
};

// With the headers, since a product is a few lines that expand one of them.
std::size_t length_of(const jit::Source& source) {
  std::size_t length = source.code.size();
  for (const auto& [name, code] : source.headers) length += code.size();
  return length;
}

// Writes the commands of one run.
class Binding {
 public:
  Binding(const BuiltPlan& plan, const LoadedState& state)
      : plan_(plan), blueprint_(plan.blueprint), ir_(blueprint_.fused.ir()), state_(state) {}

  Job write(const std::vector<View>& inputs, const std::vector<View>& outputs) && {
    inputs_ = checked("input", plan_.entry.inputs, inputs);
    outputs_ = checked("output", plan_.entry.outputs, outputs);
    check_state(inputs, outputs);
    constants_ = plan_.constants();
    arena_ = plan_.arena();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!is_direct(inputs[i])) job_.add(Copy{inputs[i], inputs_[i]});
    }
    for (const codegen::Step& step : blueprint_.steps)
      step.call ? add_call(step) : add_launch(step);
    for (const auto& [root, given] : blueprint_.fused.late_copies)
      job_.add(Copy{view_of(root), view_of(given)});
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!is_direct(outputs[i])) job_.add(Copy{outputs_[i], outputs[i]});
    }
    return std::move(job_);
  }

 private:
  // Kernels take arrays in row-major order, 16 bytes at a time. Others pass through a copy.
  static bool is_direct(const View& view) {
    return view.contiguous() && Internals::offset(view) % 16 == 0;
  }

  std::vector<View> checked(const char* what, const std::vector<Value>& values,
                            std::vector<View> views) const {
    if (views.size() != values.size())
      refuse("record: the entry has {} {}s, but it was given {}", values.size(), what,
             views.size());
    for (std::size_t i = 0; i < views.size(); ++i) {
      const Type wanted{values[i].dtype(), values[i].shape()};
      const Type given{views[i].dtype(), views[i].shape()};
      if (!views[i].valid()) refuse("record: {} {} refers to no memory", what, i);
      if (given != wanted && given != Type{wanted.dtype, {values[i].size()}})
        refuse("record: {} {} must be {}, but is {}", what, i, wanted.title(), given.title());
      if (!is_direct(views[i])) views[i] = internal_scratch(plan_.device, given.dtype, given.shape);
    }
    return views;
  }

  void check_state(const std::vector<View>& inputs, const std::vector<View>& outputs) const {
    WrittenViews updated;
    for (const Update& update : plan_.entry.updates) {
      const View& target = state_.find("run", update.target.name(),
                                       Type{update.target.dtype(), update.target.shape()});
      if (target.sealed())
        refuse(R"(run: the plan updates "{}", which is sealed)", update.target.name());
      updated.add(target);
    }
    WrittenViews results;
    const auto require_apart = [&](const View& view) {
      if (results.overlap(view))
        refuse("record: an output overlaps an input, the State or another output");
    };
    for (const View& output : outputs) {
      require_apart(output);
      results.add(output);
    }
    for (const View& input : inputs) {
      if (updated.overlap(input)) refuse("record: an input overlaps what the plan updates");
      require_apart(input);
    }
    for (const auto& [name, view] : state_.views) require_apart(view);
  }

  View view_of(Id id) const {
    const auto [space, where] = blueprint_.fused.homes.at(id);
    const Type flat{ir_[id].dtype, {ir_[id].size}};
    switch (space) {
      case Home::Space::input: return array_in(inputs_[where], 0, flat);
      case Home::Space::output: return array_in(outputs_[where], 0, flat);
      case Home::Space::constant: return array_in(constants_, where, flat);
      case Home::Space::arena: return array_in(arena_, where, flat);
      case Home::Space::state: break;
    }
    const codegen::Node& given = ir_[static_cast<Id>(where)];
    const auto& [name, shape] = given.as<codegen::kind::Given>();
    return array_in(state_.find("run", name, Type{given.dtype, shape}), 0, flat);
  }

  void add_launch(const codegen::Step& step) {
    const bool on_gpu = blueprint_.target.on_gpu();
    jit::Launch launch{.kernel = plan_.kernels[step.source],
                       .grid = 0,
                       .block = step.parts[0].function.threads,
                       .trusted = true};
    if (!on_gpu) launch.arguments.emplace_back(step.function);
    for (const Part& part : step.parts) {
      launch.grid.x += part.function.blocks;
      for (const auto& [node, read, written] : part.pointers) {
        const View view = view_of(node);
        launch.arguments.push_back(!written ? jit::in(view) : read ? view : jit::out(view));
      }
    }
    if (!on_gpu) launch.arguments.resize(1 + blueprint_.pointer_counts[step.source], nullptr);
    job_.add(launch);
  }

  void add_call(const codegen::Step& step) {
    const codegen::Node& node = ir_[blueprint_.fused.grouping.groups[*step.call].roots[0]];
    const auto& call = node.as<codegen::kind::Call>();
    std::vector<View> operands;
    operands.reserve(node.inputs.size());
    for (const auto& [shape, strides, offset] : call.operands)
      operands.push_back(view_of(node.inputs[operands.size()]).view(shape, strides, offset));
    std::vector<View> results(call.results.size());
    for (const auto& [which, id] : blueprint_.results(step))
      results[which] = view_of(id).view(call.results[which].shape);
    codegen::add_command(job_, call.command, operands, results);
  }

  const BuiltPlan& plan_;
  const Blueprint& blueprint_;
  const Ir& ir_;
  const LoadedState& state_;
  View constants_;
  View arena_;
  std::vector<View> inputs_;
  std::vector<View> outputs_;
  Job job_;
};

}  // namespace

codegen::Target target_of(const DeviceInfo& device, const PlanOptions& options) {
  if (options.numerics > Numerics::fast)
    refuse("compile: {} is not a Numerics", static_cast<int>(options.numerics));
  if (options.numerics == Numerics::exact && options.allow_tf32)
    refuse("compile: TF32 cannot give the bits of `exact`");
  const auto known = std::make_shared<std::map<Library, std::string>>();
  return {device, options, [known, backend = device.backend](Library library) {
            if (!known->contains(library)) {
              const LibraryState state = platform(backend).probe(library);
              (*known)[library] =
                  state.status == LibraryStatus::ready ? "" : unavailable(library, state).what();
            }
            return known->at(library);
          }};
}

BuiltPlan::BuiltPlan(Network of, Entry which, Device on, Blueprint design)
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
    for (const auto& [id, home] : blueprint.fused.homes) {
      if (home.space == Home::Space::constant)
        std::ranges::copy(bytes_of(*blueprint.fused.ir()[id].contents()),
                          bytes.begin() + home.where);
    }
    View uploaded = device.upload(bytes, sealed);
    kept_constants_.keep(Internals::allocation(uploaded));
    return uploaded;
  });
}

Graph BuiltPlan::record(const LoadedState& state, const std::vector<View>& inputs,
                        const std::vector<View>& outputs) const {
  if (&Internals::runtime(state.device) != &Internals::runtime(device))
    refuse("run: the State belongs to another Device");
  return device.record(Binding(*this, state).write(inputs, outputs));
}

}  // namespace outlive::detail
