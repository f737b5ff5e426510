#include "compile/built_plan.hpp"

#include "backend/platform.hpp"
#include "core/internals.hpp"
#include "core/region.hpp"
#include "device/internal_memory.hpp"

namespace outlive::detail {
namespace {

using compiler::Blueprint;
using compiler::Home;
using compiler::Id;
using compiler::Ir;
using compiler::Part;
using compiler::Step;

bool share_memory(const View& a, const View& b) {
  return Internals::allocation(a) == Internals::allocation(b) && Region(a).overlaps(Region(b));
}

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
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!is_direct(inputs[i])) job_.add(Copy{inputs[i], inputs_[i]});
    }
    for (const compiler::Step& step : blueprint_.steps)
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
      if (!is_direct(views[i])) views[i] = internal_array(plan_.device, given.dtype, given.shape);
    }
    return views;
  }

  void check_state(const std::vector<View>& inputs, const std::vector<View>& outputs) const {
    std::vector<View> written;
    for (const Update& update : plan_.entry.updates) {
      written.push_back(state_.find("run", update.target.name(),
                                    Type{update.target.dtype(), update.target.shape()}));
      if (written.back().sealed())
        refuse(R"(run: the plan updates "{}", which is sealed)", update.target.name());
    }
    for (const View& input : inputs) {
      if (std::ranges::any_of(written, [&](const View& view) { return share_memory(input, view); }))
        refuse("record: an input overlaps what the plan updates");
    }
    std::vector<View> others = inputs;
    for (const auto& [name, view] : state_.views) others.push_back(view);
    for (const View& output : outputs) {
      if (std::ranges::any_of(others, [&](const View& view) { return share_memory(output, view); }))
        refuse("record: an output overlaps an input, the State or another output");
      others.push_back(output);
    }
  }

  View view_of(Id id) const {
    const auto [space, where] = blueprint_.fused.homes.at(id);
    const Type flat{ir_[id].dtype, {ir_[id].size}};
    switch (space) {
      case Home::Space::input: return array_in(inputs_[where], 0, flat);
      case Home::Space::output: return array_in(outputs_[where], 0, flat);
      case Home::Space::constant: return array_in(plan_.constants, where, flat);
      case Home::Space::arena: return array_in(plan_.arena, where, flat);
      case Home::Space::state: break;
    }
    const compiler::Node& given = ir_[static_cast<Id>(where)];
    return array_in(state_.find("run", given.name, Type{given.dtype, Shape(given.numbers)}), 0,
                    flat);
  }

  void add_launch(const compiler::Step& step) {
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

  void add_call(const compiler::Step& step) {
    const compiler::Node& node = ir_[blueprint_.fused.grouping.groups[*step.call].roots[0]];
    const compiler::Call& call = *node.call;
    std::vector<View> operands;
    operands.reserve(node.inputs.size());
    for (const auto& [shape, strides, offset] : call.operands)
      operands.push_back(view_of(node.inputs[operands.size()]).view(shape, strides, offset));
    std::vector<View> results(call.results.size());
    for (const auto& [which, id] : blueprint_.results(step))
      results[which] = view_of(id).view(call.results[which].shape);
    call.add(job_, operands, results);
  }

  const BuiltPlan& plan_;
  const Blueprint& blueprint_;
  const Ir& ir_;
  const LoadedState& state_;
  std::vector<View> inputs_;
  std::vector<View> outputs_;
  Job job_;
};

}  // namespace

compiler::Target target_of(const DeviceInfo& device, const PlanOptions& options) {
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
      blueprint(std::move(design)),
      arena(internal_array(device, DType::u8, {blueprint.arena_bytes})) {
  // The longest first, so that the compilers end together.
  std::multimap<std::size_t, std::size_t, std::greater<>> by_length;
  for (const jit::Source& source : blueprint.sources)
    by_length.emplace(length_of(source), by_length.size());
  std::vector<Future<jit::Kernel>> compiled(blueprint.sources.size());
  for (const auto& [length, index] : by_length)
    compiled[index] = device.compile(blueprint.sources[index]);

  std::vector<unsigned char> bytes(blueprint.constant_bytes);
  for (const auto& [id, home] : blueprint.fused.homes) {
    if (home.space == Home::Space::constant)
      std::ranges::copy(bytes_of(blueprint.fused.ir()[id].tensor), bytes.begin() + home.where);
  }
  if (!bytes.empty()) constants = device.upload(bytes, sealed);
  for (const auto& kernel : compiled) kernels.push_back(kernel.get());
}

Graph BuiltPlan::record(const LoadedState& state, const std::vector<View>& inputs,
                        const std::vector<View>& outputs) const {
  if (&Internals::runtime(state.device) != &Internals::runtime(device))
    refuse("run: the State belongs to another Device");
  return device.record(Binding(*this, state).write(inputs, outputs));
}

}  // namespace outlive::detail
