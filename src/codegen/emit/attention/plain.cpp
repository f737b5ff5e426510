#include "codegen/emit/attention/problem.hpp"

namespace outlive::detail::codegen {

Part plain_attention(Body body) {
  constexpr std::int64_t warps = 4;
  const AttentionBody launch(body);
  const bool by_keys = launch.pass == AttentionLaunch::Pass::key_gradients;
  body.line(text("attention::{}<{}>(block, problem);",
                 by_keys                                         ? "key_gradients_of_rows"
                 : launch.pass == AttentionLaunch::Pass::forward ? "attend_rows"
                                                                 : "query_gradient_of_rows",
                 warps));
  const Extent blocks = by_keys ? launch.key_tiles(warps) * (launch.heads / launch.group)
                                : launch.query_tiles(warps) * launch.heads;
  return std::move(body).finish(
      {.blocks = blocks, .threads = 32 * warps, .header = "attention/plain.cuh"},
      launch.title() + " (in ordinary arithmetic)");
}

}  // namespace outlive::detail::codegen
