// Divides a map or a reduction among blocks, and launches it.

#include "codegen/strided/loops.hpp"

#include <unordered_map>

#include "codegen/ir/ir.hpp"
#include "codegen/strided/loop_layout.hpp"
#include "codegen/strided/loop_source.hpp"
#include "codegen/strided/tiles.hpp"
#include "core/internals.hpp"

namespace outlive::detail::codegen {
namespace {

using loops::Loop;
using loops::Stage;
using LoopPointers = std::vector<StridedLaunch::Pointer>;

constexpr int loop_block_bits = 7;  // A GPU's block has 2^7 threads, unless one team needs more.
constexpr int loop_warp_bits = 5;
constexpr int small_team_bits = 3;
constexpr int loop_task_bits = 14;  // The CPU takes a few microseconds for 2^14 elements.

// Below so many terms, another launch costs a GPU more than a large team does.
constexpr std::int64_t many_terms = std::int64_t{1} << 22;

// Those axes that are `wanted`, by the rising size of their strides. A stride of 0 comes last.
Shape by_rising_stride(const Shape& strides, const auto& wanted) {
  const auto key = [&](std::int64_t axis) {
    return static_cast<std::uint64_t>(std::abs(strides[axis]) - 1);
  };
  Shape axes;
  for (std::int64_t axis = std::ssize(strides); axis-- > 0;) {
    if (!wanted(axis)) continue;
    axes.push_back(axis);
    for (std::size_t i = axes.size() - 1; i > 0 && key(axes[i]) < key(axes[i - 1]); --i)
      std::swap(axes[i], axes[i - 1]);
  }
  return axes;
}

// A launch that does not use them passes null pointers, so that it waits for nothing needlessly.
void add_pointers(LoopPointers& pointers, std::span<const LoopOperand> operands, bool used = true) {
  for (const LoopOperand& operand : operands) {
    const auto* table = std::get_if<Table>(&operand);
    const View* view = table != nullptr ? &table->view : std::get_if<View>(&operand);
    if (view != nullptr) pointers.push_back({used ? *view : View()});
  }
}

void add_pointers(LoopPointers& pointers, std::span<const View> results, bool used = true) {
  for (const View& result : results) {
    if (is_stored(result))
      pointers.push_back({.view = used ? result : View(), .read = false, .written = true});
  }
}

// If an operand is transposed, a GPU's thread reads a run along the axis that is contiguous there,
// and neighbouring threads still store side by side. This moves that axis to the front.
bool turn_for_transpose(Shape& order, const Shape& shape, const Shape& strides) {
  const auto wide = [&](std::int64_t axis) { return shape[axis] >= 8; };
  const auto* inner = std::ranges::find_if(order, [&](auto axis) { return shape[axis] > 1; });
  if (inner == order.end() || !wide(*inner) || std::abs(strides[*inner]) <= 1) return false;
  const auto* found = std::ranges::find_if(
      order, [&](auto axis) { return wide(axis) && std::abs(strides[axis]) == 1; });
  if (found == order.end()) return false;
  for (std::ptrdiff_t at = found - order.begin(); at > 0; --at) std::swap(order[at], order[at - 1]);
  return true;
}

// Whether each row of a result starts at a multiple of 16 bytes, and has no gaps.
bool takes_vectors(const View& result, const loops::Slot& slot, loops::AxisRange outer) {
  std::int64_t starts = Internals::offset(result);
  for (int axis = outer.first; axis < outer.end; ++axis)
    starts |= slot.strides[axis] * element_size(result.dtype());
  return slot.strides[0] == 1 && starts % 16 == 0;
}

// The host needs the size of a state for each reduction, and only a recording tells it.
const LoopCode& remembered_code(const std::string& name, const Reduction& what,
                                const ReductionArrays& arrays) {
  thread_local std::unordered_map<std::string, LoopCode> known;
  const auto found = known.find(name);
  if (found != known.end()) return found->second;
  return known.emplace(name, reduction_code(what, arrays)).first->second;
}

// The launches of one reduction.
class ReductionLaunches {
 public:
  ReductionLaunches(Launcher& launcher, const Reduction& what, const ReductionArrays& arrays)
      : launcher_(launcher),
        arrays_(arrays),
        on_gpu_(launcher.backend() == Backend::cuda),
        layout_(what.name, arrays.shape),
        loop_(layout_.loop()),
        kernel_{what.name, [this](Backend backend) {
                  return code_->source(backend, launcher_.uses_cuda_functions());
                }} {
    lay_out();
    append_signature(kernel_.name, arrays.operands);
    append_signature(kernel_.name, arrays.finish_operands);
    append_signature(kernel_.name, arrays.results);
    append_signature(kernel_.name, arrays.applied);
    code_ = &remembered_code(kernel_.name, what, arrays);
  }

  void launch_all() {
    const std::int64_t terms = layout_.count(loop_.inner);
    launch(Stage::terms, terms);
    if (loop_.parts == 1) return;
    while (loop_.parts > 1) launch(Stage::states, loop_.parts);
    if (!arrays_.applied.empty()) launch(Stage::apply, terms);
  }

 private:
  // The operand with the most elements decides the order of the kept axes, and which way threads
  // go.
  void lay_out() {
    Shape leading = row_major_strides(arrays_.shape);
    std::size_t leader = 0;
    std::int64_t most = 0;
    for (std::size_t i = 0; i < arrays_.operands.size(); ++i) {
      const Shape strides = layout_.add(arrays_.operands[i]);
      if (!std::holds_alternative<View>(arrays_.operands[i])) continue;
      std::int64_t elements = 1;
      for (std::size_t axis = 0; axis < strides.size(); ++axis)
        elements *= strides[axis] == 0 ? 1 : arrays_.shape[axis];
      if (elements > most) std::tie(leading, leader, most) = std::tuple(strides, i, elements);
    }
    for (const LoopOperand& operand : arrays_.finish_operands) layout_.add(operand);
    for (const View& result : arrays_.results) {
      if (is_stored(result)) layout_.add(result);
    }
    for (const View& result : arrays_.applied) {
      if (is_stored(result)) layout_.add(result);
    }

    Shape reduced;
    for (std::size_t i = arrays_.axes.size(); i-- > 0;) reduced.push_back(arrays_.axes[i]);
    loop_.inner = layout_.append_axes(reduced);
    loop_.outer = layout_.append_axes(by_rising_stride(
        leading, [&](std::int64_t axis) { return std::ranges::count(reduced, axis) == 0; }));
    loop_.rows = layout_.count(loop_.outer);

    const std::int64_t along = std::abs(layout_.slot(leader).strides[0]);
    const std::int64_t across = std::abs(layout_.slot(leader).strides[loop_.outer.first]);
    loop_.across_rows = across != 0 && (across < along || along == 0);

    // The CPU would rather copy a long piece into a buffer than run a short one.
    const std::int64_t terms = layout_.count(loop_.inner);
    if (!on_gpu_ && std::min<std::int64_t>(terms, loop_.rows) < 16)
      loop_.across_rows = loop_.rows > terms;
  }

  std::int64_t divide_on_gpu() {
    const std::int64_t runs =
        ceiling(loop_.count, loop_.stage == Stage::states ? loops::gpu_states : code_->lanes);
    const int wanted = bits_to_cover(runs);
    const int row_bits =
        loop_.across_rows ? std::min(loop_warp_bits, bits_to_cover(loop_.rows)) : 0;
    const int most = bits_to_cover(loops::max_gpu_threads) - row_bits;
    loop_.team_bits = wanted <= most ? wanted : most - 1;

    // Each doubling of a team is one more step for all its threads, in which they load nothing.
    const bool is_large = loop_.stage == Stage::terms && loop_.rows * loop_.count >= many_terms;
    const bool applies_at_once = wanted <= most && !arrays_.applied.empty();
    if (is_large && wanted > loop_warp_bits && !applies_at_once)
      loop_.team_bits = std::min(small_team_bits, loop_block_bits - row_bits);
    loop_.width_bits = std::max(row_bits, loop_block_bits - loop_.team_bits);
    loop_.parts = ceiling(runs, std::int64_t{1} << loop_.team_bits);
    return ceiling(loop_.rows * loop_.parts, std::int64_t{1} << loop_.width_bits);
  }

  std::int64_t divide_on_cpu() {
    loop_.team_bits = std::min(bits_to_cover(loop_.count),
                               loop_.across_rows ? loops::cpu_band_bits : loop_task_bits);
    loop_.width_bits = std::min(loop_task_bits - loop_.team_bits, bits_to_cover(loops::cpu_piece));
    loop_.parts = ceiling(loop_.count, std::int64_t{1} << loop_.team_bits);
    return ceiling(loop_.rows, std::int64_t{1} << loop_.width_bits) * loop_.parts;
  }

  // Room for so many structs of so many numbers in each row.
  View scratch(std::int64_t count, std::size_t numbers) {
    return launcher_.allocate(DType::i64, {loop_.rows * count, numbers});
  }

  void launch(Stage stage, std::int64_t count) {
    loop_.stage = stage;
    loop_.count = count;
    const std::int64_t blocks = on_gpu_ ? divide_on_gpu() : divide_on_cpu();
    const std::optional tiles = Tiles::of_reduction(launcher_, layout_, arrays_, *code_);
    if (tiles) loop_.parts = tiles->parts();
    const bool finishes = stage != Stage::apply && loop_.parts == 1;
    const bool applies = stage == Stage::apply || (stage == Stage::terms && finishes);
    View next;
    if (stage != Stage::apply && !finishes) next = scratch(loop_.parts, code_->state_numbers);
    if (finishes && !applies && !arrays_.applied.empty())
      next = scratch(1, code_->finished_numbers);

    LoopPointers pointers;
    pointers.reserve(code_->slots + 2);
    add_pointers(pointers, arrays_.operands, stage != Stage::states);
    add_pointers(pointers, arrays_.finish_operands, finishes);
    add_pointers(pointers, arrays_.results, finishes);
    add_pointers(pointers, arrays_.applied, applies);
    pointers.push_back({std::exchange(left_, next)});
    pointers.push_back({.view = next, .read = false, .written = true});
    if (tiles) return tiles->launch(launcher_, kernel_.name, [this] { return *code_; }, pointers);
    const std::int64_t threads = on_gpu_ ? 1 << (loop_.team_bits + loop_.width_bits) : 1;
    launcher_.launch(kernel_, {blocks, threads, layout_.bytes(), pointers});
  }

  Launcher& launcher_;
  const ReductionArrays& arrays_;
  bool on_gpu_;
  LoopLayout layout_;
  Loop& loop_;
  StridedKernel kernel_;
  const LoopCode* code_ = nullptr;
  View left_;  // By the launch before.
};

}  // namespace

void map(Launcher& launcher, const Map& what, std::span<const LoopOperand> operands,
         std::span<const View> results) {
  if (results.empty() || results[0].size() == 0) return;
  const Shape& shape = results[0].shape();
  LoopLayout layout(what.name, shape);
  const bool on_gpu = launcher.backend() == Backend::cuda;

  // In the order of the first result, so that its stores are contiguous.
  Shape order = by_rising_stride(results[0].strides(), [](std::int64_t /*axis*/) { return true; });
  bool turned = false;
  for (const LoopOperand& operand : operands) {
    const Shape strides = layout.add(operand);
    if (on_gpu && !turned && std::holds_alternative<View>(operand))
      turned = turn_for_transpose(order, shape, strides);
  }
  for (const View& result : results) {
    if (result.shape() != shape)
      refuse("{}: its results have the shapes {} and {}", what.name, shape, result.shape());
    layout.add(result);
  }

  const loops::AxisRange axes = layout.append_axes(order);
  Loop& loop = layout.loop();
  loop.inner = {0, on_gpu ? 1 : axes.end};
  loop.outer = {loop.inner.end, axes.end};
  loop.rows = layout.count(loop.outer);
  loop.count = layout.count(loop.inner);
  loop.parts = ceiling(loop.count, on_gpu ? stored_lanes_for(results) : 1 << loop_task_bits);
  const int sharing_bits = turned ? std::min(bits_to_cover(loop.parts), small_team_bits) : 0;
  loop.team_bits = on_gpu ? sharing_bits : loop_task_bits;
  loop.width_bits = on_gpu ? std::max(loop_block_bits - sharing_bits, loop_warp_bits) : 0;
  loop.across_rows = turned;
  loop.interleaved =
      !turned && !takes_vectors(results[0], layout.slot(operands.size()), loop.outer);

  const auto source = [&](Backend backend) {
    return map_code(what, operands, results).source(backend, launcher.uses_cuda_functions());
  };
  StridedKernel kernel{what.name, std::cref(source)};
  append_signature(kernel.name, operands);
  append_signature(kernel.name, results);
  LoopPointers pointers;
  pointers.reserve(operands.size() + results.size());
  add_pointers(pointers, operands);
  add_pointers(pointers, results);
  if (const std::optional tiles = Tiles::of_map(launcher, layout, operands, results, turned)) {
    const auto code = [&] { return map_code(what, operands, results); };
    return tiles->launch(launcher, kernel.name, code, pointers);
  }
  const std::int64_t units = loop.rows * ceiling(loop.parts, 1 << sharing_bits);
  launcher.launch(kernel, {ceiling(units, 1 << loop.width_bits),
                           1 << (loop.width_bits + sharing_bits), layout.bytes(), pointers});
}

void reduce(Launcher& launcher, const Reduction& what, const ReductionArrays& arrays) {
  Shape kept = arrays.shape;
  for (const std::int64_t axis : arrays.axes) kept[axis] = 1;
  if (count_of(kept) == 0) return;
  if (count_of(arrays.shape) == 0)
    refuse("{}: the axes {} of {} hold no element", what.name, arrays.axes, arrays.shape);
  ReductionLaunches(launcher, what, arrays).launch_all();
}

}  // namespace outlive::detail::codegen
