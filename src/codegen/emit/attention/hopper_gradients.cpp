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
  const std::int64_t own = std::int64_t{tiling.own_stages} * tiling.rows;
  const std::int64_t other = std::int64_t{tiling.stages} * tiling.step;
  const std::int64_t statistics_bytes = 13 * (tiling.of_keys ? other : own);
  return (own + other) * row_bytes +
         ceiling(statistics_bytes + barrier_bytes, alignment) * alignment;
}

GradientTiling tiling_for(const AttentionLaunch& launch) {
  GradientTiling best{.of_keys = launch.pass == AttentionLaunch::Pass::key_gradients,
                      .scored_width = accumulator_width(launch.features),
                      .valued_width = accumulator_width(launch.value_features)};
  best.two_walks = best.of_keys && best.sum_registers() + best.step > most_registers;

  // A mask for each pair needs registers for the loads that are in flight.
  const bool loads_mask = launch.mask && !launch.key_mask;
  const Extent& tokens = best.of_keys ? launch.query_tokens : launch.key_tokens;
  const auto attempt = [&](int step, int stages, int own_stages) {
    GradientTiling tiling = best;
    tiling.step = step;
    tiling.stages = stages;
    tiling.own_stages = own_stages;
    const int registers = tiling.sum_registers() + step + (loads_mask && step > 64 ? 32 : 0);
    if (registers <= most_registers && shared_bytes(launch, tiling) <= most_shared_bytes)
      best = tiling;
  };
  // The memory goes first to long steps, whose products need less of its bandwidth.
  attempt(64, 2, 1);
  if (tokens.most() > 64) attempt(128, 3, 2);
  attempt(best.step, 3, 1);
  attempt(best.step, 3, 2);
  attempt(best.step, 4, best.own_stages);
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
  const std::string own = maps(tiling.of_keys, tiling.rows);
  const std::string other = maps(!tiling.of_keys, tiling.step);
  body.line(
      text("constexpr attention::GradientTiling tiling{{.of_keys = {}, .scored_width = {}, "
           ".valued_width = {}, .two_walks = {}, .step = {}, .stages = {}, .own_stages = {}}};",
           tiling.of_keys, tiling.scored_width, tiling.valued_width, tiling.two_walks, tiling.step,
           tiling.stages, tiling.own_stages));
  body.line(text("attention::HopperGradients<decltype(problem), tiling>::run(problem, {}, {});",
                 own, other));
  const Extent tiles = tiling.of_keys
                           ? launch.key_tiles(tiling.rows) * (launch.heads / launch.group)
                           : launch.query_tiles(tiling.rows) * launch.heads;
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
