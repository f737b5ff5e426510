#pragma once

// A long context is split over the card by spans of keys. One pass leaves each row's sums for each
// span, and a second one merges them in order.

#include "codegen/kernels/attention/plain.cuh"
#include "codegen/kernels/attention/running_softmax.cuh"

namespace outlive::generated::attention {

using Two = Pack<f32, 2>;

// A sequence's keys make about `split` spans, if those are then from a block to `attention_span`
// long. With a `split` of 1 they are the spans of `exact_tensor_core`.
template <int split>
struct Spans {
  static INLINE int length(const Sequence& s) {
    if constexpr (split == 1) return math::attention_span;
    const int blocks = (s.keys - 1) / (split * math::attention_block) + 1;
    return lesser(blocks * math::attention_block, int{math::attention_span});
  }

  static INLINE int most(int key_tokens) {
    return greater(split, (key_tokens - 1) / math::attention_span + 1);
  }
};

// For each span a row has its weighted sums of values, its greatest score and the sum of its
// weights. Only the spans in which it may see a key are written and read.
template <class P>
INLINE f32* sums_of_span(const P& problem, const Sequence& s, Row row, int span) {
  return P::of_query(problem.span_sums, s, row.head, row.query) +
         span * (P::form.value_features + 2);
}

// One row's sums, of which a lane has two in each 64.
template <int columns>
struct SpanSums {
  static constexpr int each = (columns + 63) / 64;
  static INLINE int column(int i) { return 64 * i + threadIdx.x % 32 * 2; }

  INLINE void read(const f32* from) {
    const Two last = load<2>(from + columns);
    greatest = last.at[0];
    total = last.at[1];
#pragma unroll
    for (int i = 0; i < each; ++i) {
      if (column(i) < columns) sums[i] = load<2>(from + column(i));
    }
  }

  INLINE void add(const Softmax& softmax, const SpanSums& next) {
    const Merge merge(softmax, greatest, next.greatest);
    greatest = merge.greatest;
    total = merge(total, next.total);
#pragma unroll
    for (int i = 0; i < 2 * each; ++i)
      sums[i / 2].at[i % 2] = merge(sums[i / 2].at[i % 2], next.sums[i / 2].at[i % 2]);
  }

  f32 greatest = -math::infinity<f32>();
  f32 total = 0;
  Two sums[each] = {};
};

// The second pass. Each warp takes one head of a tile of one query.
template <int warps, int split, class P>
INLINE void merge_spans(unsigned block, const P& problem) {
  using Sums = SpanSums<P::form.value_features>;
  constexpr int at_once = Sums::each <= 2 ? 16 : 8;
  const u32 at = block * warps + threadIdx.x / 32;
  if (at / P::form.heads >= problem.query_tiles(1)) return;
  const Tile tile = problem.query_tile(at / P::form.heads, 1);
  const Sequence s = problem.sequence(tile.sequence);
  const Row row{int(at % P::form.heads), tile.first};
  if (row.query >= s.query_room) return;

  const Softmax softmax(problem.slope);
  const Range keys = P::keys_for(s, {row.query, row.query + 1});
  const int span = Spans<split>::length(s);
  const int end = keys.begin < keys.end ? (keys.end - 1) / span + 1 : 0;
  Sums merged;
#pragma unroll 1
  for (int first = keys.begin / span; first < end; first += at_once) {
    Sums next[at_once];
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      if (first + i < end) next[i].read(sums_of_span(problem, s, row, first + i));
    }
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      if (first + i >= end) break;
      merged.add(softmax, next[i]);
    }
  }

  const Ending<typename P::T> ending(/*exists=*/true, merged.greatest, merged.total);
  if (problem.statistics.first != nullptr && threadIdx.x % 32 == 0)
    ending.store_statistics(P::of_query(problem.statistics, s, row.head, row.query));
  if (problem.result.first == nullptr) return;
  auto* result = P::of_query(problem.result, s, row.head, row.query);
  bool suspect = false;
#pragma unroll
  for (int i = 0; i < Sums::each; ++i) {
    if (Sums::column(i) >= P::form.value_features) continue;
    *reinterpret_cast<u32*>(result + Sums::column(i)) =
        ending.word(merged.sums[i].at[0], merged.sums[i].at[1], suspect);
  }
  __syncwarp();
  if (__any_sync(~0U, suspect)) attend_plainly(problem, s, row.head, row.query);
}

}  // namespace outlive::generated::attention
