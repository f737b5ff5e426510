#include "codegen/strided/tiles.hpp"

#include <algorithm>
#include <bit>

#include "codegen/ir/ir.hpp"
#include "core/format.hpp"
#include "core/internals.hpp"

namespace outlive::detail::codegen {
namespace {

constexpr int tile_block_bits = 7;  // A block has 2^7 threads, unless one team needs more.
constexpr int tile_warp_bits = 5;
constexpr int line_bits = 3;  // 2^3 vectors fill a line of the cache.
constexpr std::int64_t vector_bytes = 16;
constexpr std::int64_t most_lanes = 8;
constexpr std::int64_t most_steps = 8;
constexpr std::int64_t terms_per_thread = 32;
constexpr std::int64_t tile_bytes = 256;  // A thread holds up to so many in its registers.
constexpr std::int64_t most_state_bytes = 40 << 10;

// A kernel counts in 32 bits, and its last tile may end beyond the loop.
constexpr std::int64_t most_tiled = std::int64_t{1} << 30;

// An integer below this is compiled in. Such are the strides and the padding of a window.
constexpr std::int64_t small_integers = 4;

loops::Divisor divisor_for(std::int64_t number) {
  const auto divisor = static_cast<std::uint64_t>(number);
  const int shift = bits_to_cover(number);
  const std::uint64_t factor = (((std::uint64_t{1} << shift) - divisor) << 32U) / divisor + 1;
  return {static_cast<unsigned>(factor), static_cast<unsigned>(shift)};
}

// The greatest power of two up to `wanted`, but from 1 to `most`.
std::int64_t floor_power(std::int64_t wanted, std::int64_t most) {
  return Index(
      std::bit_floor(static_cast<std::uint64_t>(std::clamp<std::int64_t>(wanted, 1, most))));
}

bool is_worth_tiling(const Launcher& launcher, const LoopLayout& layout) {
  const std::int64_t elements = layout.count({0, layout.loop().outer.end});
  return launcher.tiles(elements) && elements <= most_tiled;
}

}  // namespace

std::optional<Tiles> Tiles::of_map(const Launcher& launcher, const LoopLayout& layout,
                                   std::span<const LoopOperand> operands,
                                   std::span<const View> results, bool transposes) {
  if (!is_worth_tiling(launcher, layout)) return {};
  Tiles tiles(layout);
  loops::Loop& loop = tiles.loop_;
  loop.stage = loops::Stage::apply;
  loop.across_rows = transposes;
  loop.inner.end = loop.outer.first = transposes ? 1 : loop.outer.end;
  loop.rows = layout.count(loop.outer);
  loop.count = layout.count(loop.inner);
  tiles.add(operands, /*in_tiles=*/true);
  tiles.add(results, /*in_tiles=*/true);
  if (!tiles.choose_lanes()) return {};

  // A function that gathers has many loads in flight for each run.
  const bool gathers = std::ranges::any_of(tiles.streams_, &Stream::is_table);
  if (!transposes) tiles.divide_along(gathers ? 1 : 2, /*applies=*/false);
  if (transposes && !tiles.divide_across(most_steps)) return {};
  if (!tiles.describe_slots(operands.size(), operands.size() + 1)) return {};
  return tiles;
}

std::optional<Tiles> Tiles::of_reduction(const Launcher& launcher, const LoopLayout& layout,
                                         const ReductionArrays& arrays, const LoopCode& code) {
  const loops::Stage stage = layout.loop().stage;
  if (stage == loops::Stage::states || !is_worth_tiling(launcher, layout)) return {};
  Tiles tiles(layout);
  tiles.add(arrays.operands, /*in_tiles=*/true);
  tiles.add(arrays.finish_operands, /*in_tiles=*/false);
  tiles.add(arrays.results, /*in_tiles=*/false);
  tiles.add(arrays.applied, /*in_tiles=*/true);
  for (std::size_t slot = 0; slot < arrays.operands.size(); ++slot)
    tiles.streams_[slot].form.in_term = code.term_reads[slot];
  if (!tiles.choose_lanes()) return {};

  // The more terms a thread combines, the fewer states it exchanges.
  const bool combines = stage == loops::Stage::terms;
  const std::int64_t fitting =
      (combines ? tile_bytes : tile_bytes / 2) / std::max(tiles.run_bytes(combines), vector_bytes);
  if (!tiles.loop_.across_rows) {
    const std::int64_t wanted = combines ? terms_per_thread / tiles.tiling_.lanes : 2;
    tiles.divide_along(floor_power(fitting, std::min(wanted, most_steps)),
                       combines && !arrays.applied.empty());
  } else if (!tiles.divide_across(floor_power(fitting, combines ? most_steps : most_steps / 2))) {
    return {};
  }
  if (!tiles.describe_slots(0, arrays.operands.size())) return {};

  const loops::Tiling& tiling = tiles.tiling_;
  const std::int64_t each = tiling.across_rows ? 2 * tiling.lanes : tiling.steps;
  const std::int64_t states = each << (tiling.team_bits + tiling.width_bits);
  if (states * code.state_bytes > most_state_bytes) return {};
  return tiles;
}

void Tiles::add(std::span<const LoopOperand> operands, bool in_tiles) {
  for (const LoopOperand& operand : operands) {
    Stream& stream = streams_.emplace_back(Stream{.in_tiles = in_tiles});
    const auto* table = std::get_if<Table>(&operand);
    if (const View* view = table != nullptr ? &table->view : std::get_if<View>(&operand)) {
      stream.size = element_size(view->dtype());
      stream.start = Internals::offset(*view);
      stream.in_memory = true;
      stream.is_table = table != nullptr;
    } else if (const auto* counter = std::get_if<Counter>(&operand)) {
      stream.size = 1;
      stream.start = counter->first;
    } else if (const auto& number = std::get<Scalar>(operand); number.dtype() == DType::i32) {
      const int value = number.to<int>();
      if (value >= 0 && value < small_integers) stream.form.constant = value;
    }
  }
}

void Tiles::add(std::span<const View> results, bool in_tiles) {
  for (const View& result : results) {
    if (is_stored(result)) add(std::array{LoopOperand(result)}, in_tiles);
  }
}

// Whether each aligned run of `width` elements along the axis is one vector, or a few.
bool Tiles::has_vectors(std::size_t slot, int axis, std::int64_t width) const {
  const Stream& stream = streams_[slot];
  const loops::Slot& given = layout_.slot(slot);
  std::int64_t starts = stream.start;
  if (stream.is_table) starts |= (given.value[0] | given.value[1]) * stream.size;
  for (int other = 0; other < loop_.outer.end; ++other)
    starts |= other == axis ? 0 : given.strides[other] * stream.size;
  return stream.in_tiles && given.strides[axis] == 1 &&
         starts % std::min(vector_bytes, width * stream.size) == 0;
}

bool Tiles::fits_32_bits(std::size_t slot) const {
  const loops::Slot& given = layout_.slot(slot);
  std::int64_t span = streams_[slot].is_table ? given.value[0] : 0;
  for (int axis = 0; axis < loop_.outer.end; ++axis) {
    if (std::abs(given.strides[axis]) > INT32_MAX) return false;
    span += std::abs(given.strides[axis]) * (loop_.extents[axis] - 1);
  }
  return span <= INT32_MAX;
}

// What a thread holds for each step: of the operands that a reduction's terms need, or of all.
std::int64_t Tiles::run_bytes(bool of_terms) const {
  std::int64_t bytes = 0;
  for (std::size_t slot = 0; slot < streams_.size(); ++slot) {
    const Stream& stream = streams_[slot];
    if (stream.in_memory && stream.in_tiles && (stream.form.in_term || !of_terms))
      bytes += stream.size * (layout_.slot(slot).strides[lane_axis()] == 0 ? 0 : tiling_.lanes);
  }
  return bytes;
}

// A run is a whole vector of the narrowest array, or half of one if the axis demands that.
bool Tiles::choose_lanes() {
  std::int64_t narrowest = vector_bytes;
  for (const Stream& stream : streams_) {
    if (stream.in_memory && stream.in_tiles) narrowest = std::min(narrowest, stream.size);
  }
  std::int64_t lanes = std::min(vector_bytes / narrowest, most_lanes);
  if (lanes == most_lanes && loop_.extents[lane_axis()] % lanes != 0) lanes /= 2;
  tiling_.lanes = static_cast<int>(lanes);
  tiling_.inner_axes = loop_.inner.end;
  tiling_.axes = loop_.outer.end;
  tiling_.across_rows = loop_.across_rows;
  tiling_.stage = loop_.stage;
  return loop_.extents[lane_axis()] % lanes == 0;
}

// A team is a warp at most, which needs no barrier, unless a larger one saves a pass.
void Tiles::divide_along(std::int64_t steps, bool applies) {
  const std::int64_t runs = loop_.count / tiling_.lanes;
  steps = floor_power(runs >> line_bits, steps);
  const int wanted = bits_to_cover(ceiling(runs, steps));
  const bool at_once = applies && wanted <= bits_to_cover(loops::max_gpu_threads);
  tiling_.steps = static_cast<int>(steps);
  tiling_.team_bits = at_once ? wanted : std::min(wanted, tile_warp_bits);
  tiling_.width_bits = std::max(0, tile_block_bits - tiling_.team_bits);
  loop_.parts = ceiling(runs, steps << tiling_.team_bits);
}

// A block is a line of the cache wide, or wider if its rows have few terms.
bool Tiles::divide_across(std::int64_t steps) {
  if (steps == most_steps && loop_.extents[0] % steps != 0) steps /= 2;
  const int for_terms = tile_block_bits - bits_to_cover(ceiling(loop_.count, steps));
  const int for_rows = std::min(bits_to_cover(loop_.rows / tiling_.lanes), line_bits);
  tiling_.steps = static_cast<int>(steps);
  tiling_.width_bits = std::min(std::max(for_terms, for_rows), tile_warp_bits);
  tiling_.team_bits = tile_block_bits - tiling_.width_bits;
  loop_.parts = ceiling(loop_.count, steps << tiling_.team_bits);
  return loop_.extents[0] % steps == 0 && tiling_.team_bits <= tile_warp_bits;
}

// Tiles pay only if an array among the slots from `first` to `end` has a vector for each run.
bool Tiles::describe_slots(std::size_t first, std::size_t end) {
  tiling_.whole_rows = loop_.parts == 1;
  bool pays = false;
  for (std::size_t slot = 0; slot < streams_.size(); ++slot) {
    Stream& stream = streams_[slot];
    if (!fits_32_bits(slot)) return false;
    for (int axis = 0; axis < tiling_.axes; ++axis)
      stream.form.moving_axes |= layout_.slot(slot).strides[axis] != 0 ? 1U << axis : 0;
    if (has_vectors(slot, lane_axis(), tiling_.lanes)) {
      stream.form.vectors = loops::Vectors::of_lanes;
      pays = pays || (stream.in_memory && slot >= first && slot < end);
    } else if (tiling_.across_rows && has_vectors(slot, 0, tiling_.steps)) {
      stream.form.vectors = loops::Vectors::of_steps;
    }
  }
  return pays;
}

std::string Tiles::definitions() const {
  std::string slots;
  for (const Stream& stream : streams_) {
    const auto [moving_axes, vectors, in_term, constant] = stream.form;
    slots += text("{{{}, Vectors({}), {}, {}}}, ", moving_axes, static_cast<int>(vectors), in_term,
                  constant);
  }
  const auto [lanes, steps, team_bits, width_bits, inner_axes, axes, across, whole, stage] =
      tiling_;
  return text(
      "#define OUTLIVE_TILING {{{}, {}, {}, {}, {}, {}, {}, {}, Stage({})}}\n"
      "#define OUTLIVE_SLOTS {{{}}}\n",
      lanes, steps, team_bits, width_bits, inner_axes, axes, across, whole, static_cast<int>(stage),
      slots);
}

void Tiles::launch(Launcher& launcher, const std::string& name,
                   const std::function<LoopCode()>& code,
                   std::span<const StridedLaunch::Pointer> pointers) const {
  const std::int64_t teams = std::int64_t{1} << tiling_.width_bits;
  const std::int64_t groups = ceiling(loop_.rows, teams * tiling_.lanes);
  const std::int64_t period = tiling_.across_rows ? groups : loop_.parts;
  const std::int64_t blocks =
      tiling_.across_rows ? groups * loop_.parts : ceiling(loop_.rows * loop_.parts, teams);
  loops::TileGrid grid{
      static_cast<unsigned>(blocks), static_cast<unsigned>(period), divisor_for(period), {}};
  for (int axis = 0; axis < tiling_.axes; ++axis)
    grid.by_extents[axis] = divisor_for(loop_.extents[axis]);

  std::vector<std::byte> task;
  for (const std::span<const std::byte> piece :
       {std::as_bytes(std::span(&std::as_const(grid), 1)), std::as_bytes(std::span(&loop_, 1)),
        layout_.bytes().subspan(sizeof loop_)}) {
    task.insert(task.end(), piece.begin(), piece.end());
  }
  const std::string form = definitions();
  const auto source = [&](Backend /*cuda*/) {
    return code().tiled_source(form, launcher.uses_cuda_functions());
  };
  launcher.launch({name + form, std::cref(source)},
                  {blocks, teams << tiling_.team_bits, task, pointers});
}

}  // namespace outlive::detail::codegen
