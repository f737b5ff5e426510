#include "codegen/tiling/wgmma.hpp"

#include "math/tensor_core.hpp"

namespace outlive::detail::codegen {
namespace {

using wgmma::Tiling;

constexpr int max_shared_bytes = 227 << 10;
constexpr int min_stages = 4;
constexpr int max_stages = 12;
constexpr std::int64_t max_parts = 16;

// Tiles and their coordinates are counted in 32 bits.
constexpr std::int64_t max_extent = 1 << 30;

// The estimates are in cycles, and were fitted to an H200.
constexpr double multiply_adds_per_cycle = 2048;
constexpr double bytes_per_cycle = 60;         // From the L2 cache, into one multiprocessor.
constexpr double all_bytes_per_cycle = 7900;   // Out of the L2 cache.
constexpr double part_bytes_per_cycle = 1700;  // Of parts, on their way to memory and back.
constexpr double least_step_cycles = 200;
constexpr double launch_cycles = 3000;
constexpr double load_cycles = 1000;    // For each strip of an epilogue, while two are in flight.
constexpr double long_sum_steps = 128;  // Only longer sums were seen to wait for the L2 cache.

bool is_aligned(const Extent& elements) {
  return known_to_host(elements) && multiple_of(elements) % 8 == 0;
}

std::int64_t clusters_in(const Workload& work, const Tiling& tiling) {
  return work.parts() * work.batch * ceiling(work.m, std::int64_t{tiling.rows} * tiling.cluster) *
         ceiling(work.n, tiling.columns);
}

// Long strips keep more loads in flight, as long as they fit and each warp still gets a patch.
void choose_strips(const Workload& work, Tiling& tiling) {
  tiling.chunk = work.wide ? 4 : 8;
  const bool cramped =
      work.bytes > (work.wide ? 4 : 2) || work.cost > 96 || tiling.helper_registers() < 80;
  const int elements = work.bytes > 8 ? 8 : cramped ? 16 : 32;
  const auto may_grow = [&] {
    return work.band > 0 ? tiling.patch_rows() < work.band
                         : tiling.patches() >= 2 * tiling.finishers;
  };
  while (tiling.strip * tiling.chunk < elements && may_grow()) tiling.strip *= 2;
  while (work.band > 0 && may_grow()) tiling.turns *= 2;
}

// Fills in what follows from the tile and its roles.
Tiling completed(const Target& target, const Workload& work, Tiling tiling) {
  tiling.a = work.a;
  tiling.b = work.b;
  if (target.exact() && work.part_length > math::tensor_chain_length)
    tiling.chain_steps = math::tensor_chain_length / wgmma::depth;
  if (work.parts() > 1) {
    tiling.finishers = 0;
    tiling.pieces = 1;
  } else {
    choose_strips(work, tiling);
  }
  tiling.stages =
      std::min(max_stages, (max_shared_bytes - tiling.shared_bytes()) / tiling.stage_bytes());
  return tiling;
}

bool is_possible(const Workload& work, const Tiling& tiling) {
  const bool trades = tiling.multiplier_registers() > tiling.launch_registers();
  // The assembler refuses an instruction whose sums leave fewer than 26 of the launch's registers.
  const bool fits = (!trades || tiling.threads() % wgmma::warpgroup == 0) &&
                    tiling.columns / 2 + 26 <= tiling.launch_registers() &&
                    tiling.multiplier_registers() <= wgmma::max_registers &&
                    tiling.helper_registers() >= 64;
  return (work.band == 0 || tiling.patch_columns() == wgmma::panel_columns) &&
         tiling.stages >= min_stages && tiling.loaded_columns() <= 2 * tiling.columns &&
         tiling.piece_columns() % work.run == 0 && fits;
}

// What the epilogue of one tile costs. The finishers share their schedulers with each other and
// with the tensor cores.
struct Finishing {
  Finishing(const Workload& work, const Tiling& tiling) {
    if (tiling.finishers == 0) return;
    const auto strips = static_cast<double>(ceiling(tiling.patches(), tiling.finishers) *
                                            tiling.pieces * tiling.turns);
    const double each = tiling.strip * tiling.chunk * (work.cost + 1) + 80;
    instructions = strips * each * static_cast<double>(ceiling(tiling.finishers, 4));
    cycles = strips *
             std::max(each * (tiling.finishers > 4 ? 2.4 : 1.5), work.bytes > 0 ? load_cycles : 0);
  }

  double instructions = 0;  // Of the busiest scheduler.
  double cycles = 0;
};

// So many `rivals` compete for the L2 cache.
double step_cycles(const Tiling& tiling, std::int64_t rivals) {
  const double elements = tiling.rows * tiling.columns;
  // Smaller tiles move more bytes for each product.
  const double arithmetic = elements * wgmma::depth / multiply_adds_per_cycle *
                            (0.8 + 0.14 * tiling.stage_bytes() / elements);
  // Where a tile is no whole number of panels, half of those straddle the cache's lines.
  const double columns =
      tiling.loaded_columns() * (tiling.loaded_columns() > tiling.columns ? 1.5 : 1);
  const double requested = (tiling.rows + columns / tiling.cluster) * wgmma::depth * 2;
  return std::max({arithmetic, least_step_cycles, tiling.stage_bytes() / bytes_per_cycle,
                   requested * static_cast<double>(rivals) / all_bytes_per_cycle});
}

double cycles_of(const Target& target, const Workload& work, const Tiling& tiling) {
  const std::int64_t blocks = wgmma_blocks(target, work, tiling);
  const auto steps = static_cast<double>(ceiling(work.part_length, wgmma::depth));
  const double summing = steps * step_cycles(tiling, steps > long_sum_steps ? blocks : 1) +
                         tiling.rows * tiling.columns / 40.0;
  const Finishing finishing(work, tiling);
  const double both =
      std::max({summing, finishing.cycles, 0.75 * summing + finishing.instructions});
  const auto tiles =
      static_cast<double>(ceiling(clusters_in(work, tiling) * tiling.cluster, blocks));
  const auto part_bytes = static_cast<double>(8 * work.parts() * work.batch * work.m * work.n);
  return (tiles - 1) * both + summing + finishing.cycles + (tiling.cluster > 1 ? 500 : 0) +
         (work.parts() > 1 ? launch_cycles + part_bytes / part_bytes_per_cycle : 0);
}

std::vector<Tiling> candidates(const Target& target, const Workload& work) {
  // The rows, columns, finishers and pieces of each.
  constexpr std::array tiles{Tiling{128, 256, 3, 2}, Tiling{192, 192, 3}, Tiling{192, 96, 3},
                             Tiling{128, 192, 3},    Tiling{128, 192, 7}, Tiling{128, 128, 3},
                             Tiling{128, 128, 7},    Tiling{128, 128, 8}, Tiling{128, 64, 8},
                             Tiling{128, 32, 4},     Tiling{64, 256, 7},  Tiling{64, 128, 8},
                             Tiling{64, 64, 4},      Tiling{64, 32, 4},   Tiling{64, 16, 4}};
  std::vector<Tiling> all;
  for (Tiling tiling : tiles) {
    for (const int cluster : {1, 2}) {
      tiling.cluster = cluster;
      const Tiling whole = completed(target, work, tiling);
      if (is_possible(work, whole)) all.push_back(whole);
    }
  }
  return all;
}

}  // namespace

std::optional<MappedFactor> mapped_factor(const Ir& ir, Id x, std::size_t which,
                                          const Extents& shape) {
  const std::optional<Window> window = ir.window(x, shape);
  if (!window || ir[ir.base(x)].is<kind::Literal, kind::Index>() || !is_aligned(window->offset))
    return std::nullopt;
  const Extents& strides = window->strides;
  const std::size_t inner = strides[2] == 1 ? 2 : 1;
  const std::size_t outer = 3 - inner;
  const bool batched = shape[0] != 1 && strides[0] != 0;
  const auto is_step = [](const Extent& stride) {
    return is_aligned(stride) && stride.least() > 0;
  };
  const auto is_countable = [](const Extent& extent) {
    return extent.least() > 0 && extent.most() <= max_extent;
  };
  if (strides[inner] != 1 || !is_step(strides[outer]) || (batched && !is_step(strides[0])) ||
      !std::ranges::all_of(shape, is_countable)) {
    return std::nullopt;
  }
  return MappedFactor{
      batched ? Window{{shape[0], shape[outer], shape[inner]},
                       {strides[0], strides[outer], 1},
                       window->offset}
              : Window{{shape[outer], shape[inner]}, {strides[outer], 1}, window->offset},
      {.along_k = inner == 2 - which, .batched = batched}};
}

Tiling wgmma_tiling(const Target& target, const Workload& workload) {
  return std::ranges::min(candidates(target, workload), {},
                          [&](const Tiling& each) { return cycles_of(target, workload, each); });
}

std::int64_t wgmma_part_length(const Target& target, Workload workload) {
  const std::int64_t k = workload.k;
  std::vector lengths{k};
  if (target.exact()) {
    lengths.push_back(std::min<std::int64_t>(k, math::tensor_chain_length));
  } else {
    for (std::int64_t parts = 2; parts <= std::min(max_parts, k / 256); ++parts)
      lengths.push_back(ceiling(k, parts * wgmma::depth) * wgmma::depth);
  }
  return std::ranges::min(lengths, {}, [&](std::int64_t length) {
    workload.part_length = length;
    return cycles_of(target, workload, wgmma_tiling(target, workload));
  });
}

std::int64_t wgmma_blocks(const Target& target, const Workload& workload, const Tiling& tiling) {
  const int room = std::max(target.device.multiprocessors / tiling.cluster, 1);
  return std::min<std::int64_t>(clusters_in(workload, tiling), room) * tiling.cluster;
}

}  // namespace outlive::detail::codegen
