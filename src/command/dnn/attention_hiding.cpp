// The arguments of the passes in math/dnn_mask.hpp and math/dnn_repair.hpp.

#include <algorithm>

#include "command/dnn/attention.hpp"
#include "command/dnn/runner.hpp"

namespace outlive::detail::neural {
namespace {

// So many tasks fill a GPU when there is work, and cost next to nothing when there is none.
constexpr std::int64_t enough_tasks = 1 << 15;

pass::Heads heads_of(const View& view) {
  const Shape& strides = view.strides();
  return {address(view), view.shape()[1], view.shape()[3], {strides[0], strides[1], strides[2]}};
}

}  // namespace

pass::Sight sight_of(const Attending& staged) {
  pass::Sight sight{.heads = staged.heads(),
                    .queries = staged.queries(),
                    .keys = staged.keys(),
                    .before = staged.before().value_or(staged.queries()),
                    .after = staged.after().value_or(staged.keys())};
  if (const auto& bias = staged.bias) {
    sight.bias = {address(*bias)};
    for (std::size_t axis = 0; axis < bias->rank(); ++axis)
      sight.bias_strides[axis] = bias->shape()[axis] == 1 ? 0 : bias->strides()[axis];
  }
  return sight;
}

void repair(Runner& runner, const Attending& staged) {
  if (!staged.may_hide_keys()) return;
  pass::Repair repairing{.sight = sight_of(staged),
                         .q = heads_of(staged.q),
                         .k = heads_of(staged.k),
                         .v = heads_of(staged.v),
                         .y = heads_of(staged.y),
                         .scale = staged.factor()};
  if (staged.logsumexp) repairing.logsumexp = {address(*staged.logsumexp), true};
  std::int64_t rows = repairing.group() * staged.queries();
  if (const auto& gradients = staged.gradients) {
    repairing.dy = heads_of(gradients->dy);
    repairing.dq = heads_of(gradients->dq);
    repairing.dk = heads_of(gradients->dk);
    repairing.dv = heads_of(gradients->dv);
    rows += staged.keys();
  }
  const std::int64_t key_heads = staged.batch() * staged.k.shape()[1];
  repairing.has_witnesses =
      !staged.bias && !staged.before() && staged.keys() <= staged.queries() + repairing.sight.after;
  repairing.team =
      repairing.has_witnesses ? std::clamp<std::int64_t>(enough_tasks / key_heads, 1, rows) : rows;
  runner.map(repairing, staged.q.dtype(), key_heads * repairing.team, /*granule=*/1);
}

}  // namespace outlive::detail::neural
