#include "codegen/emit/attention/problem.hpp"
#include "codegen/kernels/attention/tilings.cuh"
#include "math/attention.hpp"

namespace outlive::detail::codegen {
namespace {

using generated::attention::MmaTiling;

constexpr std::int64_t panel_row_bytes = 128;
constexpr std::int64_t stage_bytes = math::attention_block * panel_row_bytes;

// Of a multiprocessor. The driver takes 1 KiB of it for each block.
std::int64_t shared_capacity(ComputeCapability card) {
  const bool is_ampere_server = card.major == 8 && (card.minor == 0 || card.minor == 7);
  return (card.major == 9 || card.major == 10 ? 228L : is_ampere_server ? 164L : 100L) << 10;
}

// The fewer rows share a head of keys, the more warps share them. A warp has no registers for 128
// scores beside more than 128 sums.
MmaTiling teams_for(const AttentionLaunch& launch) {
  const std::int64_t rows = launch.usual_queries() * launch.group;
  const bool is_wide = launch.value_features > 128;
  const int team = rows <= 16 ? 4 : rows <= 32 || is_wide ? 2 : 1;
  const bool has_many = rows > 64 && launch.features > 64 && launch.features <= 128;
  return {.warps = has_many ? 8 : 4, .team = team};
}

}  // namespace

Part mma_forward_attention(Body body) {
  const AttentionBody launch(body);
  const DeviceInfo& device = body.target.device;
  MmaTiling tiling = teams_for(launch);
  tiling.split = static_cast<int>(launch.split);
  tiling.spans =
      body.target.exact() && launch.split == 0 && launch.key_tokens.most() > math::attention_span;

  const std::int64_t rows = 16L * tiling.warps / tiling.team;
  const std::int64_t tile_heads = std::min(launch.group, rows);
  if (!launch.packed() && launch.query_tokens.most() * tile_heads <= 8) tiling.halves = 1;
  const Extent tiles = launch.query_tiles(rows / tile_heads) * (launch.heads / launch.group) *
                       ceiling(launch.group, tile_heads);
  const Extent items = tiles * (launch.split == 1 ? ceiling(launch.key_tokens, math::attention_span)
                                                  : launch.spans());
  const std::int64_t exchanged = tiling.team == 1 ? 0 : 2 * math::attention_block + 4 * tiling.team;
  const std::int64_t fixed_bytes =
      rows * (ceiling(launch.features, 64) * panel_row_bytes + exchanged);
  const auto stages_with = [&](std::int64_t resident) {
    return (shared_capacity(device.compute_capability) / resident - 1024 - fixed_bytes) /
           stage_bytes;
  };
  // A block that has its multiprocessor to itself is bound by the latency of its instructions.
  const bool alone = launch.split <= 1 && tiles.most() <= device.multiprocessors;
  tiling.loaders = alone && tiling.warps == 4;
  // A kernel that stores results, and so repairs them, needs more registers than four blocks have.
  const std::int64_t of_teams = launch.split != 0 && launch.value_features <= 64 ? 4 : 3;
  std::int64_t resident = alone ? 1 : tiling.team == 4 ? of_teams : 8 / tiling.warps;
  while (resident > 1 && stages_with(resident) < 3) --resident;
  tiling.stages = static_cast<int>(std::min<std::int64_t>(stages_with(resident), 4));

  body.line(
      text("constexpr attention::MmaTiling tiling{{.warps = {}, .team = {}, .stages = {}, "
           ".split = {}, .spans = {}, .loaders = {}, .halves = {}}};",
           tiling.warps, tiling.team, tiling.stages, tiling.split, tiling.spans, tiling.loaders,
           tiling.halves));
  body.line("attention::MmaForward<decltype(problem), tiling>::run(problem, shared);");
  // The card balances the blocks, but a launch of very many is slow even if they have no work.
  return std::move(body).finish({.blocks = known_to_host(items) ? items : items.most(),
                                 .max_blocks = 8 * resident * device.multiprocessors,
                                 .threads = 32L * tiling.warps * (tiling.loaders ? 2 : 1),
                                 .shared_bytes = fixed_bytes + tiling.stages * stage_bytes,
                                 .header = "attention/mma_forward.cuh",
                                 .resident = resident},
                                launch.title() + " (on mma.sync)");
}

Part merged_attention_spans(Body body) {
  constexpr std::int64_t warps = 4;
  const AttentionBody launch(body);
  body.line(text("attention::merge_spans<{}, {}>(block, problem);", warps, launch.split));
  return std::move(body).finish({.blocks = ceiling(launch.query_tiles(1) * launch.heads, warps),
                                 .threads = 32 * warps,
                                 .header = "attention/spans.cuh"},
                                launch.title());
}

}  // namespace outlive::detail::codegen
