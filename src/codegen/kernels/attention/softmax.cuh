#pragma once

// The softmax of the GPU's kernels that use no tensor cores, at the precision of the sums.

#include "codegen/kernels/attention/problem.cuh"
#include "codegen/kernels/gpu.cuh"

namespace outlive::generated::attention {

// The weight of a score, beside the greatest of its row.
template <class Problem, class Sum>
INLINE Sum weight_of(const Problem& p, Sum score, Sum greatest) {
  return op::exp((score - (greatest == -math::infinity<Sum>() ? 0 : greatest)) * p.scale);
}

template <class Sum>
INLINE Sum share_of_total(Sum total) {
  return total == 0 ? 0 : 1 / total;
}

// For f32 and f64 a row's second statistic is its share, since an offset would be too coarse.
template <class Problem, class Sum>
INLINE void store_statistics(const Problem& p, const Sequence& s, int head, int query, Sum greatest,
                             Sum total) {
  if (p.statistics.first == nullptr) return;
  Sum* both = p.of_query(p.statistics, s, head, query);
  both[0] = greatest;
  both[1] = is_half<typename Problem::T> ? math::attention_offset(total) : share_of_total(total);
}

template <class T, class Sum>
INLINE Sum share_of_statistic(Sum second) {
  return is_half<T> ? op::exp((second - 1) * Sum(127 * math::ln2)) : second;
}

// So many neighbours of a row, or zeros where the row is null or has ended.
template <int lanes, class T>
INLINE auto widened_run(const T* row, int column, int columns) {
  Pack<decltype(op::widened(T())), lanes> wide{};
  if (row != nullptr && column < columns) {
    const auto run = load<lanes>(row + column);
#pragma unroll
    for (int i = 0; i < lanes; ++i) wide.at[i] = op::widened(run.at[i]);
  }
  return wide;
}

}  // namespace outlive::generated::attention
