// A product in a GPU's ordinary arithmetic. A block takes one tile, by the loops of
// kernels/gpu_product.cuh.

#include "autodiff/sums.hpp"
#include "codegen/emit/product/problem.hpp"

namespace outlive::detail::codegen {
namespace {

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
  return std::ranges::min(tiles, {}, time);
}

// Terms in shared memory at once: a divisor of a chain, or all that there are.
std::int64_t gpu_step(const Problem& problem, const Tile& tile) {
  const std::int64_t room =
      (36 << 10) / element_size(problem.node.dtype) / (tile.rows + tile.columns) - 4;
  const std::int64_t all = ceiling(problem.terms.most(), 4) * 4;
  const std::int64_t most = tile.down > 2 ? 32 : tile.down == 2 ? 64 : chain_length;
  if (all <= std::min(room, most)) return all;
  return std::min(most, static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(room)));
}

}  // namespace

Part gpu_product(Body body) {
  const Problem problem(body);
  const Tile tile = gpu_tile(problem, std::max(body.target.device.multiprocessors, 1));
  const std::int64_t step = gpu_step(problem, tile);
  const Extent steps = ceiling(problem.terms, step);
  const std::vector<Expr> at = problem.locate(body, tile.rows, tile.columns);
  const std::int64_t threads = tile.rows / tile.down * tile.columns / tile.across;

  std::array<std::string, 2> factors;
  for (const std::size_t which : {0, 1}) {
    const auto [size, extent] =
        which == 0 ? std::pair(tile.rows, problem.m) : std::pair(tile.columns, problem.n);
    const Reading reading(body, problem, which, 4);
    const std::int64_t lanes = body.lanes = reading.lanes;
    factors[which] =
        text("OperandTile<{}, {}, {}, {}, {}, {}, {}>", problem.type, size,
             which == 0 ? tile.down : tile.across, step, lanes, reading.along_k, threads);
    body.open(
        text("const auto fetch{} = [&](const I outer, const I term, {}* to)", which, problem.type));
    const Expr outer = Expr::variable("outer", reading.along_k ? size : size / lanes);
    const Expr term = Expr::variable("term", steps * step / (reading.along_k ? lanes : 1));
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const Expr row = at[2 + which] * size + (reading.along_k ? outer : outer * lanes + lane);
      const Expr column =
          at[0] * problem.part_length + (reading.along_k ? term * lanes + lane : term);
      const std::string value = problem.widened(
          body, which, problem.place(which, at[1], row.inside(extent), column.inside(problem.k)));
      const std::string exists = body.all_inside({{column, problem.k}});
      body.line(
          text("to[{}] = {};", lane, exists.empty() ? value : text("{} ? {} : 0", exists, value)));
    }
    body.close(";");
  }

  body.lanes = tile.across;
  body.open(
      text("const auto finish = [&](const I down, const I across, const {}* sums)", problem.type));
  const Expr row = at[2] * tile.rows + Expr::variable("down", tile.rows);
  const Expr first =
      at[3] * tile.columns + Expr::variable("across", tile.columns / tile.across) * tile.across;
  body.store_elements(
      [&](std::int64_t lane) {
        return ravel({at[0], at[1], row.inside(problem.m), (first + lane).inside(problem.n)},
                     {problem.parts, problem.batch, problem.m, problem.n});
      },
      tile.across,
      [&](std::int64_t lane) {
        return body.all_inside({{row, problem.m}, {first + lane, problem.n}});
      },
      [&](std::int64_t lane) { body.bind(problem.id, text("sums[{}]", lane)); });
  body.close(";");
  const std::int64_t chain =
      body.target.exact() && problem.terms.most() > chain_length ? chain_length / step : 0;
  body.line(text("multiply<{}, {}, {}>(shared, {}, fetch0, fetch1, finish);", factors[0],
                 factors[1], chain, body.code(steps)));
  const Function geometry{
      .blocks = problem.tiles(tile.rows, tile.columns),
      .threads = threads,
      .shared_bytes = ((tile.rows + tile.columns) * (step + 4)) * element_size(problem.node.dtype),
      .header = "gpu_product.cuh"};
  return std::move(body).finish(geometry, problem.title());
}

}  // namespace outlive::detail::codegen
