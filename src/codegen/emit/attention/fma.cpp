// The GPU's kernels that compute attention by fused multiply-adds, in any dtype.

#include "codegen/emit/attention/problem.hpp"

namespace outlive::detail::codegen {
namespace {

// A run of 16 bytes once it is widened, if the rows allow that.
std::int64_t lanes_of(const AttentionLaunch& launch) {
  return launch.aligned ? 16 / element_size(accumulator_of(launch.dtype)) : 1;
}

}  // namespace

Part tiled_attention(Body body) {
  using Pass = AttentionLaunch::Pass;
  const AttentionBody launch(body);
  const std::int64_t sum_bytes = element_size(accumulator_of(launch.dtype));
  const std::int64_t each = 16 / sum_bytes;
  const std::int64_t size = 16 * each;
  const bool by_keys = launch.pass == Pass::key_gradients;
  const Extent tiles = by_keys ? launch.key_tiles(size) : launch.query_tiles(size);
  body.line(text("attention::Tiled<decltype(problem), {}, {}>(problem, shared).{}(block, {});",
                 each, lanes_of(launch),
                 by_keys                        ? "key_gradients"
                 : launch.pass == Pass::forward ? "attend"
                                                : "query_gradient",
                 body.code(tiles)));
  const std::int64_t columns = by_keys ? launch.features + launch.value_features
                                       : std::max(launch.features, launch.value_features);
  return std::move(body).finish({.blocks = tiles * (launch.heads / (by_keys ? launch.group : 1)),
                                 .threads = 256,
                                 .shared_bytes = size * (2 * size + 12) * sum_bytes,
                                 .header = "attention/tiled.cuh",
                                 .resident = columns <= 128 ? 2 : 1},
                                launch.title() + " (in tiles)");
}

Part single_query_attention(Body body) {
  const AttentionBody launch(body);
  const std::int64_t sum_bytes = element_size(accumulator_of(launch.dtype));
  const std::int64_t warps =
      std::max(launch.features, launch.value_features) * sum_bytes <= 512 ? 16 : 8;
  body.line(text("attention::attend_from_one_query<{}, {}>(block, shared, problem);", warps,
                 lanes_of(launch)));
  return std::move(body).finish({.blocks = launch.query_tiles(1) * launch.heads,
                                 .threads = 32 * warps,
                                 .shared_bytes = warps * (launch.value_features + 1) * sum_bytes,
                                 .header = "attention/single_query.cuh"},
                                launch.title() + " (a block for each query)");
}

}  // namespace outlive::detail::codegen
