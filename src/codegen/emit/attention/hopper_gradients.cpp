#include "codegen/emit/attention/problem.hpp"
#include "codegen/kernels/attention/tilings.cuh"

namespace outlive::detail::codegen {
namespace {

using generated::attention::GradientTiling;
using generated::attention::most_shared_bytes;
using generated::attention::panel_features;

// Of a thread, for its sums and its two blocks of scores. The rest hold addresses and the like.
constexpr int most_registers = 192;

int accumulator_width(std::int64_t features) {
  const std::int64_t unit = features <= 128 ? 32 : 64;
  return static_cast<int>(ceiling(features, unit) * unit);
}

std::int64_t shared_bytes(const AttentionLaunch& launch, const GradientTiling& tiling) {
  constexpr std::int64_t alignment = 1024;
  constexpr std::int64_t barrier_bytes = 256;
  const std::int64_t row_bytes = 128 * (ceiling(launch.features, panel_features) +
                                        ceiling(launch.value_features, panel_features));
  const int rows = tiling.own_stages * GradientTiling::rows + tiling.stages * tiling.step;
  // Three floats for each query, in whole warps' worth, and a flag.
  const std::int64_t statistics_bytes =
      tiling.of_keys ? tiling.stages * (384 * ceiling(std::int64_t{tiling.step}, 32L) + 16)
                     : tiling.own_stages * (12L * GradientTiling::rows + 16);
  return rows * row_bytes + ceiling(statistics_bytes + barrier_bytes, alignment) * alignment;
}

// Longer steps need less of the shared memory's bandwidth, and fewer barriers.
bool suits(const AttentionLaunch& launch, const GradientTiling& tiling) {
  const std::int64_t tokens = (tiling.of_keys ? launch.query_tokens : launch.key_tokens).most();
  const auto padded = [&](std::int64_t step) { return ceiling(tokens, step) * step; };
  // A mask for each pair needs registers for the loads that are in flight.
  const bool loads_many = launch.mask && !launch.key_mask && tiling.step > 64;
  const int for_mask = !loads_many ? 0 : tiling.of_keys ? 64 : 32;
  return 16 * padded(tiling.step) <= 17 * padded(64) &&
         tiling.sum_registers() + tiling.step + for_mask <= most_registers &&
         shared_bytes(launch, tiling) <= most_shared_bytes;
}

GradientTiling tiling_for(const AttentionLaunch& launch) {
  GradientTiling best{.of_keys = launch.pass == AttentionLaunch::Pass::key_gradients,
                      .scored_width = accumulator_width(launch.features),
                      .valued_width = accumulator_width(launch.value_features)};
  best.two_walks = best.of_keys && best.sum_registers() + best.step > most_registers;
  const auto attempt = [&](int GradientTiling::* field, int value) {
    GradientTiling tiling = best;
    tiling.*field = value;
    if (suits(launch, tiling)) best = tiling;
  };
  for (const int step : {48, 64, 96, 128}) attempt(&GradientTiling::step, step);
  attempt(&GradientTiling::own_stages, 2);
  attempt(&GradientTiling::stages, 4);
  return best;
}

}  // namespace

Part hopper_attention_gradients(Body body) {
  using Array = AttentionArray;
  const AttentionBody launch(body);
  const GradientTiling tiling = tiling_for(launch);
  const auto maps = [&](bool of_keys, std::int64_t rows) {
    const std::string scored =
        launch.tensor_map(of_keys ? Array::k : Array::q, rows, panel_features);
    return text("{{{}, {}}}", scored,
                launch.tensor_map(of_keys ? Array::v : Array::cotangent, rows, panel_features));
  };
  const std::string own = maps(tiling.of_keys, GradientTiling::rows);
  const std::string other = maps(!tiling.of_keys, tiling.step);
  body.line(
      text("constexpr attention::GradientTiling tiling{{.of_keys = {}, .scored_width = {}, "
           ".valued_width = {}, .two_walks = {}, .step = {}, .stages = {}, .own_stages = {}}};",
           tiling.of_keys, tiling.scored_width, tiling.valued_width, tiling.two_walks, tiling.step,
           tiling.stages, tiling.own_stages));
  body.line(text("attention::HopperGradients<decltype(problem), tiling>::run(problem, {}, {});",
                 own, other));
  const Extent tiles = tiling.of_keys
                           ? launch.key_tiles(GradientTiling::rows) * (launch.heads / launch.group)
                           : launch.query_tiles(GradientTiling::rows) * launch.heads;
  const std::int64_t blocks =
      std::min<std::int64_t>(tiles.most(), body.target.device.multiprocessors);
  return std::move(body).finish({.blocks = blocks,
                                 .threads = 384,
                                 .shared_bytes = shared_bytes(launch, tiling),
                                 .header = "attention/hopper_gradients.cuh",
                                 .resident = 1},
                                launch.title() + " (on wgmma)");
}

}  // namespace outlive::detail::codegen
