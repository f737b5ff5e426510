#pragma once

// What the backward pass needs of each query to turn scores into weights, and the weights'
// gradients into those of the scores.

#include "codegen/kernels/attention/fragments.cuh"

namespace outlive::generated::attention {

// Those of `count` queries, in shared memory. One warp fills them in. They are read by warps whose
// rows stand for `side`; if that is the queries, warp w of the block has those from 16 w on.
template <Side side, int count>
class alignas(16) RowStatistics {
  static constexpr int each = (count + 31) / 32;  // For a lane to fill in.

 public:
  // A lane's share, on its way from device memory. Queries that do not exist have zeros.
  struct Fetched {
    f32 greatest[each];
    f32 offset[each];
    f32 delta[each];
  };

  template <class P>
  static INLINE Fetched fetch(const P& problem, const Sequence& s, int head, int first) {
    Fetched fetched{};
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const int query = first + 32 * i + threadIdx.x % 32;
      if (query >= s.queries) continue;
      const f32* pair = P::of_query(problem.statistics, s, head, query);
      fetched.greatest[i] = pair[0];
      fetched.offset[i] = pair[1];
      fetched.delta[i] = *P::of_query(problem.delta, s, head, query);
    }
    return fetched;
  }

  INLINE void fill(const Fetched& fetched, f32 slope) {
    bool subtracts = false;
#pragma unroll
    for (int i = 0; i < each; ++i) {
      // The scores of a row that sees nothing must stay -inf when this is subtracted.
      f32 greatest = fetched.greatest[i] == -math::infinity<f32>() ? 0 : fetched.greatest[i];
      f32 offset = fetched.offset[i];
      if constexpr (!is_exact) {
        // Scaling before subtracting saves an instruction, but is too coarse for huge scores.
        const f32 scaled = greatest * (127 * slope);
        const bool is_huge = !(::fabsf(scaled) <= 1024);
        offset = 127 * (offset - 1) - (is_huge ? 0 : scaled);
        greatest = is_huge ? greatest : 0;
        subtracts |= is_huge;
      }
      const int at = place(32 * i + threadIdx.x % 32);
      greatest_[at] = greatest;
      offset_[at] = offset;
      delta_[at] = fetched.delta[i];
    }
    if constexpr (!is_exact) subtracts_ = __any_sync(~0U, subtracts);
  }

  template <int size>
  INLINE void weigh(f32 (&scores)[size], f32 slope) const {
    if (is_exact || __any_sync(~0U, subtracts_)) {
#pragma unroll
      for (int i = 0; i < size; ++i) scores[i] -= pick(greatest_, i);
    }
#pragma unroll
    for (int i = 0; i < size; ++i) {
      scores[i] = is_exact ? math::attention_weight(scores[i], slope, pick(offset_, i))
                           : approximate_exp2(math::fma(scores[i], 127 * slope, pick(offset_, i)));
    }
  }

  template <int size>
  INLINE void differentiate(const f32 (&weights)[size], f32 (&slopes)[size]) const {
#pragma unroll
    for (int i = 0; i < size; ++i) slopes[i] = weights[i] * (slopes[i] - pick(delta_, i));
  }

 private:
  // Where queries are columns, the four that a thread has of each 16 lie together, for one load.
  static INLINE int place(int query) {
    if constexpr (side == Side::queries) return query;
    return query / 16 * 16 + query % 8 / 2 * 4 + query % 16 / 8 * 2 + query % 2;
  }

  // What belongs to a thread's value `i`.
  static INLINE f32 pick(const f32* all, int i) {
    if constexpr (side == Side::queries) return all[threadIdx.x / 32 * 16 + row_of(half_of(i))];
    return load<4>(all + i / 8 * 16 + threadIdx.x % 4 * 4).at[i % 8 / 4 * 2 + i % 2];
  }

  f32 greatest_[32 * each];
  f32 offset_[32 * each];
  f32 delta_[32 * each];
  bool subtracts_;  // Outside the exact numerics, whether any of `greatest_` is not 0.
};

}  // namespace outlive::generated::attention
