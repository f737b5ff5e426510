// Attention on the CPU. A block takes a tile of queries, or of keys, by
// kernels/attention/cpu_*.cuh.

#include "codegen/emit/attention/problem.hpp"

namespace outlive::detail::codegen {
namespace {

using Pass = AttentionLaunch::Pass;

// A block takes so many tokens of so many heads.
struct Tiling {
  std::int64_t tokens;
  std::int64_t heads;
  Extent tiles;
  Extent head_groups;

  Extent blocks() const { return tiles * head_groups; }
};

Tiling tiling_with(const AttentionLaunch& launch, std::int64_t rows) {
  if (launch.pass == Pass::key_gradients) {
    const std::int64_t keys = std::clamp<std::int64_t>(launch.key_tokens.most(), 1, rows);
    return {keys, 1, launch.key_tiles(keys), launch.heads / launch.group};
  }
  // Heads that share their keys also share the work of packing them.
  std::int64_t heads = std::min(launch.group, rows);
  while (launch.group % heads != 0) --heads;
  const std::int64_t queries =
      std::clamp<std::int64_t>(launch.query_tokens.most(), 1, rows / heads);
  return {queries, heads, launch.query_tiles(queries), launch.heads / heads};
}

// Each tile packs the others again, so it is as large as the cache allows, if that leaves work for
// a few cores.
Tiling tiling_of(const AttentionLaunch& launch) {
  std::int64_t rows = std::max(launch.features, launch.value_features) <= 128 ? 256 : 128;
  while (rows > 64 && tiling_with(launch, rows).blocks().most() < 32) rows /= 2;
  return tiling_with(launch, rows);
}

// Whether the decomposition's mask has a row for each query, or its sums are the causal ones.
bool screens_values(const AttentionLaunch& launch) {
  const ops::Attention& how = launch.how;
  const bool by_query = launch.packed() || how.has(ops::AttentionOperand::query_lengths) ||
                        how.causal || how.window != 0;
  return (how.causal && !how.from_end) || (by_query && launch.query_tokens != 1);
}

}  // namespace

// A tile holds all the scores of its rows, so it has few.
Part exact_cpu_attention(Body body) {
  const AttentionBody launch(body);
  const Tiling tiling = tiling_with(launch, 64);
  const std::vector<Expr> at =
      unravel(body.variable("block", tiling.blocks()), {tiling.head_groups, tiling.tiles});
  body.line(text("attention::cpu::attend_exactly<{}, {}, {}>(problem, int({}), int({}));",
                 screens_values(launch), tiling.tokens, tiling.heads, body.code(at[1]),
                 body.code(at[0] * tiling.heads)));
  return std::move(body).finish({.blocks = tiling.blocks(), .header = "attention/cpu_exact.cuh"},
                                launch.title());
}

Part cpu_attention(Body body) {
  const AttentionBody launch(body);
  const Tiling tiling = tiling_of(launch);
  const std::vector<Expr> at =
      unravel(body.variable("block", tiling.blocks()), {tiling.head_groups, tiling.tiles});
  const std::string rule = body.target.sums_as_tensor_cores(launch.dtype)
                               ? text("TensorCoreRule<{}>", type_name(launch.dtype))
                               : text("OrdinaryRule<{}>", type_name(accumulator_of(launch.dtype)));
  const bool forward = launch.pass == Pass::forward;
  const bool by_keys = launch.pass == Pass::key_gradients;
  body.line(text("attention::cpu::{}<attention::cpu::{}, {}{}>(problem, int({}), int({}));",
                 forward   ? "attend"
                 : by_keys ? "key_gradients"
                           : "query_gradient",
                 rule, tiling.tokens, by_keys ? "" : text(", {}", tiling.heads), body.code(at[1]),
                 body.code(at[0] * tiling.heads)));
  return std::move(body).finish(
      {.blocks = tiling.blocks(),
       .header = forward ? "attention/cpu_forward.cuh" : "attention/cpu_backward.cuh"},
      launch.title());
}

}  // namespace outlive::detail::codegen
