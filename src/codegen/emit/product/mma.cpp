// A product on `mma.sync`. A block takes one tile, by the loops of kernels/product/mma.cuh.

#include <numeric>

#include "codegen/emit/product/gpu_tile.hpp"
#include "codegen/emit/product/mma_layout.hpp"

namespace outlive::detail::codegen {
namespace {

// The longest runs that can be copied, or else those that are best computed.
MmaFeed feed_for(const Body& body, const Problem& problem, std::size_t which, const GpuTile& tile) {
  Reading reading(body, problem, which, 8);
  if (!reading.along_k && (which == 0 ? problem.m : problem.n).most() <= 8) {
    reading.along_k = true;  // The other layout needs 16 rows.
    reading.lanes = 1;
  }
  for (Reading shorter = reading; shorter.lanes > 1; shorter.lanes /= 2) {
    if (tile.can_copy(which, shorter)) return {shorter, true};
  }
  return {reading, false};
}

// What can be copied for the smallest tile can be for all.
std::array<MmaFeed, 2> feeds_for(Body scratch, const Problem& problem) {
  const GpuTile tile(scratch, problem, {16, 16}, ceiling(problem.terms, 16) * 16);
  return {feed_for(scratch, problem, 0, tile), feed_for(scratch, problem, 1, tile)};
}

}  // namespace

Part mma_product(Body body) {
  const Problem problem(body);
  const std::array<MmaFeed, 2> feeds = feeds_for(body, problem);
  const auto [rows, columns, down, across, threads, teams, step, ahead, turns, chain, shared_bytes,
              resident] = mma_layout(body.target, problem, feeds);

  GpuTile writer(body, problem, {rows, columns}, turns * teams * step);
  std::array<std::string, 2> factors;
  for (const std::size_t which : {0, 1}) {
    const auto& [reading, copied] = feeds[which];
    factors[which] =
        text("mma::Factor<{}, {}, {}, {}, {}, {}, {}>", problem.factor_dtype,
             which == 0 ? rows : columns, step, reading.lanes, reading.along_k, copied, threads);
    copied ? writer.write_copy(which, reading)
           : writer.write_fetch(which, reading, problem.factor_dtype);
  }
  const std::int64_t share = power_of_two_from(ceiling(rows * columns, teams * threads));
  const std::int64_t lanes =
      std::gcd(std::min<std::int64_t>({share, columns, 8}), multiple_of(problem.n));
  writer.write_finish(lanes);
  body.line(
      text("mma::multiply<{}, {}, {}, {}, {}, {}, {}, {}>(shared, {}, fetch0, fetch1, finish);",
           factors[0], factors[1], down, across, teams, ahead, chain, lanes, body.code(turns)));
  const Function geometry{.blocks = problem.tiles(rows, columns),
                          .threads = teams * threads,
                          .shared_bytes = shared_bytes,
                          .header = "product/mma.cuh",
                          .resident = resident};
  return std::move(body).finish(geometry, problem.title());
}

}  // namespace outlive::detail::codegen
