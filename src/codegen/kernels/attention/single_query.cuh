#pragma once

// The forward pass with a block for each query, by fused multiply-adds. It is for so few queries
// that a tile would be nearly empty. Teams of 8 threads take the keys in turns.

#include "codegen/kernels/attention/softmax.cuh"

namespace outlive::generated::attention {

// A thread's share of a row: a run of `lanes` in each step of its team.
template <class Sum, int columns, int lanes>
struct TeamRow {
  static constexpr int count = (columns + 8 * lanes - 1) / (8 * lanes) * lanes;
  static INLINE int column_of(int i) {
    return (i / lanes * 8 + threadIdx.x % 8) * lanes + i % lanes;
  }

  template <class T>
  static INLINE TeamRow of(const T* row) {
    TeamRow share;
#pragma unroll
    for (int i = 0; i < count; i += lanes) {
      const auto run = widened_run<lanes>(row, column_of(i), columns);
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) share.at[i + lane] = run.at[lane];
    }
    return share;
  }

  Sum at[count];
};

// Over all teams, whose threads agree on x.
template <int warps, class Combine, class Sum>
INLINE Sum across_block(Combine combine, char* slots, Sum x, Sum identity) {
  x = combine(x, __shfl_xor_sync(~0U, x, 8));
  x = combine(x, __shfl_xor_sync(~0U, x, 16));
  __syncthreads();
  post(slots, x);
  __syncthreads();
  return across_team<warps>(combine, slots, identity);
}

template <int warps, int lanes, class Problem>
INLINE void attend_from_one_query(unsigned block, char* shared, const Problem& p) {
  using T = typename Problem::T;
  using Sum = typename Problem::Sum;
  constexpr Form form = Problem::form;
  using Key = TeamRow<Sum, form.features, lanes>;
  using Value = TeamRow<Sum, form.value_features, lanes>;
  const int head = block % form.heads;
  const auto [sequence, query] = p.query_tile(block / form.heads, 1);
  const Sequence s = p.sequence(sequence);
  if (query >= s.query_room) return;

  const Range keys = p.keys_for(s, {query, query + 1});
  const Key own = Key::of(p.of_query(p.q, s, head, query));
  Sum greatest = -math::infinity<Sum>();
  Sum total = 0;
  Value sums{};
  UNROLL(2)
  for (int first = keys.begin; first < keys.end; first += 4 * warps) {
    const int key = first + threadIdx.x / 8;
    const Sum bias = p.bias(s, head, query, key);
    const bool seen = bias != -math::infinity<Sum>();
    const Key other = Key::of(seen ? p.of_key(p.k, s, head / form.group, key) : nullptr);
    const Value value = Value::of(seen ? p.of_key(p.v, s, head / form.group, key) : nullptr);
    Sum dot = 0;
#pragma unroll
    for (int i = 0; i < Key::count; ++i) dot = math::fma(own.at[i], other.at[i], dot);
    dot = across_warp<8>(combine::add(), dot);
    const Sum score = seen ? dot + bias : bias;
    const Sum before = greatest;
    greatest = op::maximum(greatest, score);
    const Sum kept = weight_of(p, before, greatest);
    const Sum weight = weight_of(p, score, greatest);
    total = math::fma(total, kept, weight);
#pragma unroll
    for (int i = 0; i < Value::count; ++i)
      sums.at[i] = math::fma(sums.at[i], kept, weight * value.at[i]);
  }

  // Each team brings its sums to the block's greatest score, and then they are added.
  char* slots = shared + warps * form.value_features * sizeof(Sum);
  const Sum greatest_of_all =
      across_block<warps>(combine::maximum(), slots, greatest, -math::infinity<Sum>());
  const Sum kept = weight_of(p, greatest, greatest_of_all);
  auto& of_warps = *reinterpret_cast<Sum(*)[warps][form.value_features]>(shared);
#pragma unroll
  for (int i = 0; i < Value::count; ++i) {
    Sum sum = sums.at[i] * kept;
    sum += __shfl_xor_sync(~0U, sum, 8);
    sum += __shfl_xor_sync(~0U, sum, 16);
    if (threadIdx.x % 32 < 8 && Value::column_of(i) < form.value_features)
      of_warps[threadIdx.x / 32][Value::column_of(i)] = sum;
  }
  total = across_block<warps>(combine::add(), slots, total * kept, Sum(0));
  if (p.result.first != nullptr && threadIdx.x < form.value_features) {
    const Sum sum = tree<warps, form.value_features>(combine::add(), &of_warps[0][threadIdx.x]);
    p.of_query(p.result, s, head, query)[threadIdx.x] = op::convert<T>(sum * share_of_total(total));
  }
  if (threadIdx.x == 0) store_statistics(p, s, head, query, greatest_of_all, total);
}

}  // namespace outlive::generated::attention
