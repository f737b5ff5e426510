#include "plan/binding.hpp"

#include <unordered_map>

#include "autodiff/ops/all.hpp"
#include "core/internals.hpp"
#include "core/range_map.hpp"
#include "device/internal_memory.hpp"
#include "plan/call_commands.hpp"

namespace outlive::detail {
namespace {

using codegen::Home;
using codegen::Id;
using codegen::Procedure;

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

// What all procedures of one run share.
struct RunContext {
  const BuiltPlan& plan;
  const LoadedState& state;
  Sizes sizes;
  View constants{};
};

// Writes the commands of one procedure.
class Binding {
 public:
  Binding(const RunContext& run, const Procedure& procedure, View arena,
          std::span<const View> inputs, std::span<const View> outputs)
      : run_(run),
        procedure_(procedure),
        ir_(procedure.fused.ir()),
        arena_(std::move(arena)),
        inputs_(inputs),
        outputs_(outputs) {}

  void add_to(Job& job) const {
    for (const codegen::Step& step : procedure_.steps) {
      if (step.copy) job.add(Copy{view_of(ir_[*step.copy].inputs[0]), view_of(*step.copy)});
      if (step.call) add_call(job, step);
      if (!step.parts.empty()) add_launch(job, step);
    }
    for (const auto& [root, given] : procedure_.fused.late_copies)
      job.add(Copy{view_of(root), view_of(given)});
  }

 private:
  View view_of(Id id) const {
    const auto [space, where] = procedure_.fused.homes.at(id);
    const Type flat{ir_[id].dtype, {evaluate(ir_[id].size, run_.sizes)}};
    switch (space) {
      case Home::Space::input: return array_in(inputs_[where], 0, flat);
      case Home::Space::output: return array_in(outputs_[where], 0, flat);
      case Home::Space::constant: return array_in(run_.constants, where, flat);
      case Home::Space::arena: return array_in(arena_, where, flat);
      case Home::Space::state: break;
    }
    const codegen::Node& given = ir_[static_cast<Id>(where)];
    const auto& [name, shape] = given.as<codegen::kind::Given>();
    return array_in(run_.state.find("run", name, Type{given.dtype, shape.value()}), 0, flat);
  }

  // Where the device gives the size, the blocks that can run at once take turns.
  std::int64_t blocks_of(const codegen::Function& function) const {
    const codegen::Target& target = run_.plan.blueprint.target;
    const std::int64_t blocks =
        std::min(evaluate(function.blocks, run_.sizes), function.max_blocks);
    const std::int64_t each = function.resident != 0 ? function.resident
                              : target.on_gpu()      ? 2048 / function.threads
                                                     : 1;
    return known_to_host(function.blocks)
               ? blocks
               : std::min(blocks, each * std::max(target.device.multiprocessors, 1));
  }

  View view_of(Id id, const Window& window) const {
    const Sizes& sizes = run_.sizes;
    return view_of(id).view(evaluate(window.shape, sizes), evaluate(window.strides, sizes),
                            evaluate(window.offset, sizes));
  }

  jit::Argument argument_for(const codegen::Part::Pointer& pointer) const {
    const auto& [node, read, written, boxes] = pointer;
    if (!boxes) {
      const View view = view_of(node);
      return !written ? jit::in(view) : read ? view : jit::out(view);
    }
    using jit::Swizzle;
    const std::int64_t row = boxes->box[boxes->box.size() - 1] * element_size(ir_[node].dtype);
    const jit::TensorMap map{view_of(node, boxes->window), boxes->box,
                             row == 128  ? Swizzle::bytes128
                             : row == 64 ? Swizzle::bytes64
                                         : Swizzle::bytes32};
    return written ? jit::out(map) : jit::in(map);
  }

  void add_launch(Job& job, const codegen::Step& step) const {
    const codegen::Blueprint& blueprint = run_.plan.blueprint;
    const bool on_gpu = blueprint.target.on_gpu();
    const codegen::Function& first = step.parts[0].function;
    jit::Launch launch{.kernel = run_.plan.kernels[step.source],
                       .grid = 0,
                       .block = first.threads,
                       .shared_bytes = on_gpu && first.resident != 0 ? first.shared_bytes : 0,
                       .cluster = first.cluster,
                       .trusted = true};
    if (!on_gpu) launch.arguments.emplace_back(step.function);
    for (const codegen::Part& part : step.parts) {
      launch.grid.x += blocks_of(part.function);
      for (const auto& pointer : part.pointers) launch.arguments.push_back(argument_for(pointer));
    }
    if (!on_gpu) launch.arguments.resize(1 + blueprint.pointer_counts.at(step.source), nullptr);
    for (const auto& [name, extent] : blueprint.symbols.at(step.source))
      launch.arguments.emplace_back(evaluate(extent, run_.sizes));
    job.add(launch);
  }

  void add_call(Job& job, const codegen::Step& step) const {
    const codegen::Node& node = ir_[*step.call];
    const auto& call = node.as<codegen::kind::Call>();
    const Sizes& sizes = run_.sizes;
    std::vector<View> operands;
    operands.reserve(node.inputs.size());
    for (const Window& window : call.operands)
      operands.push_back(view_of(node.inputs[operands.size()], window));
    std::vector<View> results(call.results.size());
    for (const auto& [which, id] : procedure_.results(*step.call))
      results[which] = view_of(id).view(evaluate(call.results[which].shape, sizes));

    const bool loops = std::holds_alternative<codegen::calls::While>(call.command);
    const std::vector<View> inputs = loops ? chained(results, part_of(operands, results.size()))
                                           : part_of(operands, step.bodies.empty() ? 0 : 1);
    std::vector<Graph> bodies;
    for (const Procedure& body : step.bodies) {
      const std::int64_t offset = procedure_.fused.homes.at(*step.call).where;
      Job turn;
      Binding(run_, body, array_in(arena_, offset, {DType::u8, {body.arena_bytes}}), inputs,
              results)
          .add_to(turn);
      bodies.push_back(run_.plan.device.record(turn));
    }
    const bool launches = std::holds_alternative<codegen::calls::UserKernel>(call.command);
    add_command(job, call.command,
                {run_.plan.device, sizes, operands, results, bodies,
                 launches ? &run_.plan.kernels[step.source] : nullptr});
  }

  const RunContext& run_;
  const Procedure& procedure_;
  const codegen::Ir& ir_;
  View arena_;
  std::span<const View> inputs_;
  std::span<const View> outputs_;
};

// Kernels take arrays in row-major order, 16 bytes at a time. Others pass through a copy.
bool is_direct(const View& view) { return view.contiguous() && Internals::offset(view) % 16 == 0; }

void require_count(const char* what, const std::vector<Value>& values,
                   const std::vector<View>& views) {
  if (views.size() != values.size())
    refuse("record: the entry has {} {}s, but it was given {}", values.size(), what, views.size());
}

// The views, or stand-ins for those that kernels cannot take.
std::vector<View> staged(const RunContext& run, const char* what, const std::vector<Value>& values,
                         std::vector<View> views) {
  for (std::size_t i = 0; i < views.size(); ++i) {
    const Type wanted = type_of(values[i]).in(run.sizes);
    const Type given{views[i].dtype(), views[i].shape()};
    if (!views[i].valid()) refuse("record: {} {} refers to no memory", what, i);
    if (given != wanted && given != Type{wanted.dtype, {count_of(wanted.shape)}})
      refuse("record: {} {} must be {}, but is {}", what, i, wanted.title(), given.title());
    if (!is_direct(views[i]))
      views[i] = internal_scratch(run.plan.device, given.dtype, given.shape);
  }
  return views;
}

// Which of the entry's inputs it updates.
Flags updated_inputs(const Entry& entry) {
  Flags updated(entry.inputs.size());
  for (const Update& update : entry.updates) {
    if (!is_input(node_of(update.target))) continue;
    updated[std::ranges::find(entry.inputs, update.target.name(), &Value::name) -
            entry.inputs.begin()] = true;
  }
  return updated;
}

void require_outside(const LoadedState& state, const View& input) {
  for (const auto& [name, view] : state.views) {
    if (Internals::allocation(view) == Internals::allocation(input) &&
        Region(view).overlaps(Region(input)))
      refuse("record: an input that the plan updates overlaps the State");
  }
}

void require_apart(const RunContext& run, const std::vector<View>& inputs, const Flags& overwritten,
                   const std::vector<View>& outputs) {
  WrittenViews updated;
  for (const Update& update : run.plan.entry.updates) {
    if (is_input(node_of(update.target))) continue;
    const View& target = run.state.find("run", update.target.name(),
                                        Type{update.target.dtype(), update.target.shape()});
    if (target.sealed())
      refuse(R"(run: the plan updates "{}", which is sealed)", update.target.name());
    updated.add(target);
  }
  WrittenViews results;
  const auto require_unwritten = [&](const View& view) {
    if (results.overlap(view))
      refuse("record: an output overlaps an input, the State or another output");
  };
  for (const View& output : outputs) {
    require_unwritten(output);
    results.add(output);
  }
  for (const bool written : {true, false}) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (overwritten[i] != written) continue;
      if (updated.overlap(inputs[i])) refuse("record: an input overlaps what the plan updates");
      require_unwritten(inputs[i]);
      if (written) updated.add(inputs[i]);
    }
  }
  for (const auto& [name, view] : run.state.views) require_unwritten(view);
  for (const View& input : flagged(inputs, overwritten)) require_outside(run.state, input);
}

}  // namespace

Job commands_of_run(const BuiltPlan& plan, const LoadedState& state,
                    const std::vector<View>& inputs, const std::vector<View>& outputs) {
  require_count("input", plan.entry.inputs, inputs);
  require_count("output", plan.entry.outputs, outputs);
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const View& input : inputs) shapes.push_back(input.shape());
  RunContext run{plan, state, sizes_from("record", plan.entry.inputs, shapes)};
  const std::vector<View> own_inputs = staged(run, "input", plan.entry.inputs, inputs);
  const std::vector<View> own_outputs = staged(run, "output", plan.entry.outputs, outputs);
  const Flags overwritten = updated_inputs(plan.entry);
  require_apart(run, inputs, overwritten, outputs);
  run.constants = plan.constants();

  Job job;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_direct(inputs[i])) job.add(Copy{inputs[i], own_inputs[i]});
  }
  Binding(run, plan.blueprint, plan.arena(), own_inputs, own_outputs).add_to(job);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (overwritten[i] && !is_direct(inputs[i])) job.add(Copy{own_inputs[i], inputs[i]});
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!is_direct(outputs[i])) job.add(Copy{own_outputs[i], outputs[i]});
  }
  return job;
}

}  // namespace outlive::detail
