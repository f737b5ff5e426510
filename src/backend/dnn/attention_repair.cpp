#include <algorithm>

#include "backend/dnn/lowering.hpp"

namespace outlive::detail::neural {
namespace {

// So many tasks fill a GPU when there is work, and cost next to nothing when there is none.
constexpr std::int64_t enough_tasks = 1 << 15;

Heads heads_of(const View& view) {
  const Shape& strides = view.strides();
  return {address(view), view.shape()[1], view.shape()[3], {strides[0], strides[1], strides[2]}};
}

}  // namespace

void repair(const Attending& staged, const RepairKernel& kernel) {
  if (!staged.may_hide_keys()) return;
  Repair work{.queries = staged.queries(),
              .keys = staged.keys(),
              .before = staged.before().value_or(staged.queries()),
              .after = staged.after().value_or(staged.keys()),
              .q = heads_of(staged.q),
              .k = heads_of(staged.k),
              .v = heads_of(staged.v),
              .y = heads_of(staged.y),
              .scale = staged.factor()};
  if (staged.bias) {
    work.bias = address(*staged.bias);
    const View bias = staged.bias->broadcast(staged.scores_shape());
    std::ranges::copy(bias.strides(), work.bias_strides);
  }
  if (staged.logsumexp) work.logsumexp = address(*staged.logsumexp);
  std::int64_t rows = staged.heads() / staged.k.shape()[1] * staged.queries();
  if (const auto& gradients = staged.gradients) {
    work.dy = heads_of(gradients->dy);
    work.dq = heads_of(gradients->dq);
    work.dk = heads_of(gradients->dk);
    work.dv = heads_of(gradients->dv);
    rows += staged.keys();
  }
  const std::int64_t key_heads = staged.batch() * staged.k.shape()[1];
  work.has_witnesses =
      !staged.bias && !staged.before() && staged.keys() <= staged.queries() + work.after;
  work.team =
      work.has_witnesses ? std::clamp<std::int64_t>(enough_tasks / key_heads, 1, rows) : rows;
  work.tasks = key_heads * work.team;
  kernel(work, staged.q.dtype());
}

}  // namespace outlive::detail::neural
