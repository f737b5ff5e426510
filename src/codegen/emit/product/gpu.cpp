// A product in a GPU's ordinary arithmetic. A block takes one tile, by the loops of
// kernels/gpu_product.cuh.

#include "autodiff/sums.hpp"
#include "codegen/emit/product/gpu_tile.hpp"
#include "codegen/emit/product/prefetch.hpp"
#include "math/tensor_core.hpp"

namespace outlive::detail::codegen {
namespace {

using Kernel = kind::Product::Kernel;

struct Tile {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t down;  // A thread's share.
  std::int64_t across;
  double cycles;  // For each term, alone on a multiprocessor.
};

Tile gpu_tile(const Problem& problem, std::int64_t multiprocessors) {
  constexpr std::array tiles{Tile{128, 64, 8, 4, 72}, Tile{64, 64, 4, 4, 40},
                             Tile{64, 32, 4, 4, 24},  Tile{32, 64, 4, 4, 24},
                             Tile{32, 32, 2, 2, 18},  Tile{16, 16, 1, 1, 10}};
  const auto time = [&](const Tile& tile) {
    return tile.cycles * static_cast<double>(ceiling(problem.tiles(tile.rows, tile.columns).most(),
                                                     multiprocessors));
  };
  // The tensor cores' rule holds 16 terms of each row and column, so a thread's share is small.
  return std::ranges::min(std::span(tiles).last(problem.kernel == Kernel::fma ? tiles.size() : 2),
                          {}, time);
}

// Terms in shared memory at once: a divisor of a chain, or all that there are.
std::int64_t gpu_step(const Problem& problem, const Tile& tile) {
  const std::int64_t room =
      (36 << 10) / element_size(problem.node.dtype) / (tile.rows + tile.columns) - 4;
  const std::int64_t run = problem.kernel == Kernel::fma ? 4 : math::tensor_run_length;
  const std::int64_t all = ceiling(problem.terms.most(), run) * run;
  const std::int64_t most = tile.down > 2 ? 32 : tile.down == 2 ? 64 : chain_length;
  if (all <= std::min(room, most)) return all;
  return std::min(most, static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(room)));
}

}  // namespace

Part gpu_product(Body body) {
  const Problem problem(body);
  if (body.target.may_start_early()) prefetch_weights(body, problem);
  if (problem.kernel == Kernel::mma) return mma_product(std::move(body));
  if (problem.kernel == Kernel::wgmma) return wgmma_product(std::move(body));
  const Tile tile = gpu_tile(problem, std::max(body.target.device.multiprocessors, 1));
  const std::int64_t step = gpu_step(problem, tile);
  const Extent steps = ceiling(problem.terms, step);
  const std::int64_t threads = tile.rows / tile.down * tile.columns / tile.across;

  GpuTile writer(body, problem, {tile.rows, tile.columns}, steps * step);
  std::array<std::string, 2> factors;
  for (const std::size_t which : {0, 1}) {
    const Reading reading(body, problem, which, 4);
    factors[which] =
        text("OperandTile<{}, {}, {}, {}, {}, {}, {}>", problem.type,
             which == 0 ? tile.rows : tile.columns, which == 0 ? tile.down : tile.across, step,
             reading.lanes, reading.along_k, threads);
    writer.write_fetch(which, reading, problem.node.dtype);
  }
  writer.write_finish(tile.across);
  const std::int64_t length =
      problem.kernel == Kernel::fma ? chain_length : math::tensor_chain_length;
  const std::int64_t chain =
      body.target.exact() && problem.terms.most() > length ? length / step : 0;
  body.line(text("multiply<{}, {}, {}, {}>(shared, {}, fetch0, fetch1, finish);",
                 problem.factor_dtype, factors[0], factors[1], chain, body.code(steps)));
  const Function geometry{
      .blocks = problem.tiles(tile.rows, tile.columns),
      .threads = threads,
      .shared_bytes = ((tile.rows + tile.columns) * (step + 4)) * element_size(problem.node.dtype),
      .header = "gpu_product.cuh"};
  return std::move(body).finish(geometry, problem.title());
}

}  // namespace outlive::detail::codegen
