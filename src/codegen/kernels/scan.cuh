#pragma once

// Cumulative operations, in Sklansky's order. For each bit that is set in i, from the lowest up,
// element i is combined with the total of the aligned subtree that the bit stands for. That is the
// pairwise sum of the elements up to i, so it does not depend on how the work is divided.
//
// A line of several spans takes three launches. With no `to`, a kernel writes the total of each
// span but the last. Those become a Fenwick tree, from which each span reads the subtrees before
// it.

#include "codegen/kernels/rows.cuh"

namespace outlive::generated::rows {

// Where the tree has the subtree that a set bit of the number of a span stands for.
INLINE i64 subtree_of(i64 span, int bit) { return (span >> bit << bit) - 1; }

// One level of a tree: each thread takes every `threads`th of its pairs.
template <class Combine, class T>
INLINE void join_subtrees(T* tree, int size, int half, int thread, int threads) {
  for (int at = (thread + 1) * 2 * half - 1; at < size; at += threads * 2 * half)
    tree[at] = Combine()(tree[at - half], tree[at]);
}

// A thread goes down one span of `lanes` neighbouring columns, 2^chunk_levels elements at a time.
template <class T, class Combine, int lanes, int chunk_levels, bool one_column>
__global__ void scan_columns(ScanTask task, const T* __restrict__ from, T* __restrict__ to,
                             Wide<T>* totals) {
  constexpr int chunk = 1 << chunk_levels;
  const Combine combine;
  const i64 inner = one_column ? 1 : task.inner;
  const i64 groups = (inner + lanes - 1) / lanes;
  const i64 spans = to != nullptr ? task.spans : task.spans - 1;
  const i64 column = thread_number() % groups * lanes;
  const i64 span = thread_number() / groups % spans;
  const i64 outer = thread_number() / groups / spans;
  if (outer >= task.outer) return;
  const int width = lanes == 1 ? 1 : int(lesser<i64>(lanes, inner - column));
  const auto total = [&](int lane, i64 at) -> Wide<T>& {
    return totals[(outer * inner + column + lane) * (task.spans - 1) + at];
  };

  // By the bits of the number of a chunk in its line.
  Wide<T> subtrees[40][lanes];
  for (int bit = 0; to != nullptr && span >> bit != 0; ++bit) {
    if ((span >> bit & 1) == 0) continue;
    for (int lane = 0; lane < lanes; ++lane) {
      subtrees[task.span_levels - chunk_levels + bit][lane] =
          lane < width ? total(lane, subtree_of(span, bit)) : Wide<T>();
    }
  }

  const i64 end = lesser(task.length, (span + 1) << task.span_levels);
  for (i64 first = span << task.span_levels; first < end; first += chunk) {
    const i64 start = (outer * task.length + first) * inner + column;
    const int count = int(lesser<i64>(chunk, end - first));
    Wide<T> x[chunk][lanes];
    const auto each_element = [&](auto visit) {
      if (count == chunk && width == lanes) {
        UNROLL(16)
        for (int i = 0; i < chunk; ++i) {
          for (int lane = 0; lane < lanes; ++lane) visit(i, lane, true);
        }
      } else {
        UNROLL(16)
        for (int i = 0; i < chunk; ++i) {
          for (int lane = 0; lane < lanes; ++lane) visit(i, lane, i < count && lane < width);
        }
      }
    };
    each_element([&](int i, int lane, bool exists) {
      x[i][lane] = exists ? widened(from[start + i * inner + lane]) : Wide<T>();
    });

    UNROLL_ON_BOTH(6)
    for (int level = 0; level < chunk_levels; ++level) {
      UNROLL_ON_BOTH(32)
      for (int pair = 0; pair < chunk / 2; ++pair) {
        const int subtree = ((2 * (pair >> level) + 1) << level) - 1;
        const int i = subtree + 1 + pair % (1 << level);
        for (int lane = 0; lane < lanes; ++lane) x[i][lane] = combine(x[subtree][lane], x[i][lane]);
      }
    }

    // The last element joins the subtrees of the trailing ones, as in a binary counter.
    const i64 number = (to != nullptr ? first : first - (span << task.span_levels)) >> chunk_levels;
    int level = 0;
    const auto add_subtree = [&] {
      UNROLL(16)
      for (int i = 0; i < chunk; ++i) {
        for (int lane = 0; lane < lanes; ++lane)
          x[i][lane] = combine(subtrees[level][lane], x[i][lane]);
      }
    };
    for (; (number >> level & 1) != 0; ++level) add_subtree();
    for (int lane = 0; lane < lanes; ++lane) subtrees[level][lane] = x[chunk - 1][lane];
    if (to == nullptr) continue;
    for (; number >> level != 0; ++level) {
      if ((number >> level & 1) != 0) add_subtree();
    }
    each_element([&](int i, int lane, bool exists) {
      if (exists) to[start + i * inner + lane] = narrowed<T>(x[i][lane]);
    });
  }
  for (int lane = 0; to == nullptr && lane < width; ++lane)
    total(lane, span) = subtrees[task.span_levels - chunk_levels][lane];
}

template <class T, class Combine>
__global__ void build_tree_alone(ScanTask task, T* totals) {
  const int size = int(task.spans - 1);
  for (int half = 1; half < size; half *= 2)
    join_subtrees<Combine>(totals + i64(blockIdx.x) * size, size, half, 0, 1);
}

}  // namespace outlive::generated::rows
