#include <numeric>

#include "codegen/emit/attention/problem.hpp"
#include "codegen/kernels/attention/tilings.cuh"
#include "math/attention.hpp"

namespace outlive::detail::codegen {
namespace {

using generated::attention::HopperTiling;
using generated::attention::most_shared_bytes;
using generated::attention::panel_features;

std::int64_t tile_queries(const HopperTiling& tiling) { return 64L * tiling.warpgroups; }

std::int64_t shared_bytes(const AttentionLaunch& launch, const HopperTiling& tiling) {
  constexpr std::int64_t ones_and_barriers = 3 << 10;
  const std::int64_t key_bytes = ceiling(launch.features, panel_features) * 128;
  const std::int64_t value_bytes = ceiling(launch.value_features, panel_features) * 128;
  const std::int64_t sums_bytes = tiling.earlier == HopperTiling::shared ? 2 * value_bytes : 0;
  return tile_queries(tiling) * (tiling.query_stages * key_bytes + sums_bytes) +
         tiling.block * (tiling.key_stages * key_bytes + tiling.value_stages * value_bytes) +
         ones_and_barriers;
}

// With narrow heads the weights take longer than the products, and a third warpgroup fills the
// gaps: a block then takes a fifth longer, for half as many queries again. Exact weights, and masks
// for each pair, leave no gaps.
bool gains_by_a_third_warpgroup(const Target& target, const AttentionLaunch& launch) {
  const std::int64_t tiles = launch.query_tiles(192).most();
  return !target.exact() && std::max(launch.features, launch.value_features) <= 64 &&
         (!launch.mask || launch.key_mask) && !launch.packed() &&
         6 * tiles < 5 * launch.query_tiles(128).most() &&
         tiles * launch.heads >= 4L * target.device.multiprocessors;
}

HopperTiling tiling_for(const Target& target, const AttentionLaunch& launch) {
  const bool exact = target.exact();
  const auto fits = [&](const HopperTiling& tiling) {
    return shared_bytes(launch, tiling) <= most_shared_bytes;
  };
  const bool is_wide = launch.value_features > 192;
  const bool halves_blocks =
      !exact &&
      (is_wide || !fits({.warpgroups = 2, .block = 128, .key_stages = 2, .value_stages = 2}));
  const bool has_spans = exact && launch.key_tokens.most() > math::attention_span;
  HopperTiling best{.warpgroups = gains_by_a_third_warpgroup(target, launch) ? 3 : 2,
                    .block = halves_blocks ? 64 : math::attention_block,
                    .together = !is_wide || halves_blocks,
                    .earlier = has_spans ? HopperTiling::local : HopperTiling::none};

  // The shared memory goes to what gains most from it.
  const auto attempt = [&](auto HopperTiling::* field, auto value) {
    HopperTiling tiling = best;
    tiling.*field = value;
    if (fits(tiling)) best = tiling;
  };
  attempt(&HopperTiling::key_stages, 2);
  attempt(&HopperTiling::value_stages, 2);
  if (has_spans) attempt(&HopperTiling::earlier, HopperTiling::shared);
  for (const int stages : {2, 3}) {
    attempt(&HopperTiling::query_stages, stages);
    attempt(&HopperTiling::key_stages, stages + 1);
    attempt(&HopperTiling::value_stages, stages + 1);
  }
  return best;
}

}  // namespace

Part hopper_forward_attention(Body body) {
  const AttentionBody launch(body);
  const HopperTiling tiling = tiling_for(body.target, launch);
  const std::int64_t box = std::gcd<std::int64_t>(launch.page_size, tiling.block);
  const std::string q = launch.tensor_map(AttentionArray::q, tile_queries(tiling), panel_features);
  const std::string k = launch.tensor_map(AttentionArray::k, box, panel_features);
  const std::string v = launch.tensor_map(AttentionArray::v, box, panel_features);
  constexpr std::array memories{"none", "local", "shared"};
  body.line(
      text("constexpr attention::HopperTiling tiling{{.warpgroups = {}, .block = {}, "
           ".query_stages = {}, .key_stages = {}, .value_stages = {}, .together = {}, "
           ".earlier = attention::HopperTiling::{}}};",
           tiling.warpgroups, tiling.block, tiling.query_stages, tiling.key_stages,
           tiling.value_stages, tiling.together, memories[tiling.earlier]));
  body.line(text("attention::HopperForward<decltype(problem), tiling>::run(problem, {}, {}, {});",
                 q, k, v));
  const std::int64_t tiles = launch.query_tiles(tile_queries(tiling)).most() * launch.heads;
  const std::int64_t blocks = std::min<std::int64_t>(tiles, body.target.device.multiprocessors);
  return std::move(body).finish({.blocks = blocks,
                                 .threads = 128L * (tiling.warpgroups + 1),
                                 .shared_bytes = shared_bytes(launch, tiling),
                                 .header = "attention/hopper_forward.cuh",
                                 .resident = 1},
                                launch.title() + " (on wgmma)");
}

}  // namespace outlive::detail::codegen
