#pragma once

// The scan of contiguous rows by whole blocks. scan.cuh describes the order and the launches.

#include "codegen/kernels/gpu_rows.cuh"
#include "codegen/kernels/scan.cuh"

namespace outlive::generated::rows {

template <class T, class Combine>
__global__ void __launch_bounds__(1024) build_tree(ScanTask task, T* totals) {
  __shared__ T tree[most_spans];
  const int size = int(task.spans - 1);
  totals += i64(blockIdx.x) * size;
  for (int at = threadIdx.x; at < size; at += blockDim.x) tree[at] = totals[at];
  for (int half = 1; half < size; half *= 2) {
    __syncthreads();
    join_subtrees<Combine>(tree, size, half, threadIdx.x, blockDim.x);
  }
  __syncthreads();
  for (int at = threadIdx.x; at < size; at += blockDim.x) totals[at] = tree[at];
}

// A thread's part of a tile. From the lowest up, the bits of an element's place in the tile are two
// for its place in a pack, five for the lane, two for the pack and three for the warp.
template <class T, class Combine>
struct ScannedPacks {
  static INLINE int place(int pack) {
    return threadIdx.x / 32 * 512 + pack * 128 + threadIdx.x % 32 * 4;
  }

  INLINE void join(T subtree, int pack) {
    UNROLL(4)
    for (int i = 0; i < 4; ++i) x[pack][i] = Combine()(subtree, x[pack][i]);
  }

  INLINE void join(T subtree) {
    UNROLL(4)
    for (int pack = 0; pack < 4; ++pack) join(subtree, pack);
  }

  // Applies the first `levels` levels, of those in a warp, and returns the warp's total.
  INLINE T scan_warp(int levels) {
    const Combine combine;
    T totals[4];
    UNROLL(4)
    for (int pack = 0; pack < 4; ++pack) {
      T(&own)[4] = x[pack];
      if (levels > 0) own[1] = combine(own[0], own[1]), own[3] = combine(own[2], own[3]);
      if (levels > 1) own[2] = combine(own[1], own[2]), own[3] = combine(own[1], own[3]);
      totals[pack] = own[3];
    }
    UNROLL(5)
    for (int bit = 0; bit < 5; ++bit) {
      if (levels <= 2 + bit) break;
      UNROLL(4)
      for (int pack = 0; pack < 4; ++pack) {
        const T other = T(__shfl_xor_sync(~0U, +totals[pack], 1 << bit));
        if ((threadIdx.x >> bit & 1) != 0) join(other, pack);
        totals[pack] = combine(other, totals[pack]);
      }
    }
    const T half = combine(totals[0], totals[1]);
    if (levels > 7) join(totals[0], 1), join(totals[2], 3);
    if (levels > 8) join(half, 2), join(half, 3);
    return combine(half, combine(totals[2], totals[3]));
  }

  INLINE void scan_block(int levels, const T* warp_totals) {
    const int warp = threadIdx.x / 32;
    if (levels > 9 && (warp & 1) != 0) join(warp_totals[warp - 1]);
    if (levels > 10 && (warp & 2) != 0) join(tree<2, 1>(Combine(), warp_totals + (warp & 4)));
    if (levels > 11 && (warp & 4) != 0) join(tree<4, 1>(Combine(), warp_totals));
  }

  T x[4][4];
};

// A block takes the tiles of one span of a row in turn, or one tile of several short rows.
template <class T, class Combine>
__global__ void __launch_bounds__(tile_threads)
    scan_rows(ScanTask task, const T* __restrict__ from, T* __restrict__ to, Wide<T>* totals) {
  using Packs = ScannedPacks<Wide<T>, Combine>;
  __shared__ Wide<T> warp_totals[2][tile_warps];
  __shared__ Wide<T> subtrees[32];  // By the bits of the number of a tile in its row.

  // The totals are taken backwards, which leaves the start of the array in the cache for the scan.
  const u32 spans = u32(to != nullptr ? task.spans : task.spans - 1);
  const u32 block = to != nullptr ? blockIdx.x : u32(task.outer) * spans - 1 - blockIdx.x;
  const u32 span = block % spans;
  const int levels = task.width_levels;
  const i64 row = i64(block / spans) << (tile_levels - levels);
  const int rows = int(lesser<i64>(task.outer - row, tile_size));
  const int top = task.span_levels - tile_levels;
  totals += row * (task.spans - 1);
  if (to != nullptr && threadIdx.x < 32 && (span >> threadIdx.x & 1) != 0)
    subtrees[top + threadIdx.x] = totals[subtree_of(span, threadIdx.x)];

  const bool packed = (task.length % 4 == 0 || task.outer == 1) && levels >= 2 &&
                      can_hold<Pack<T, 4>>(from) && can_hold<Pack<T, 4>>(to);
  const u32 end = u32(lesser((task.length - 1) / tile_size + 1, i64(span + 1) << top));
  for (u32 tile = span << top; tile < end; ++tile) {
    const i64 start = row * task.length + i64(tile) * tile_size;
    const int columns = int(lesser<i64>(task.length - i64(tile) * tile_size, tile_size));
    const auto offset = [&](int place) {
      return (place >> levels) * columns + (place & ((1 << levels) - 1));
    };
    const auto exists = [&](int place) {
      return place >> levels < rows && (place & ((1 << levels) - 1)) < columns;
    };

    Packs packs;
    Pack<T, 4> given[4]{};
    if (packed && columns % 4 == 0) {
      UNROLL(4)
      for (int pack = 0; pack < 4; ++pack) {
        const int place = Packs::place(pack);
        if (exists(place)) given[pack] = load<4>(from + start + offset(place));
      }
    } else {
      UNROLL(16)
      for (int i = 0; i < 16; ++i) {
        const int place = Packs::place(i / 4) + i % 4;
        if (exists(place)) given[i / 4].at[i % 4] = from[start + offset(place)];
      }
    }
    UNROLL(16)
    for (int i = 0; i < 16; ++i) packs.x[i / 4][i % 4] = widened(given[i / 4].at[i % 4]);

    const Wide<T> warp_total = packs.scan_warp(levels);
    if (threadIdx.x % 32 == 0) warp_totals[tile % 2][threadIdx.x / 32] = warp_total;
    __syncthreads();

    // This writes the subtree of a bit that is clear in `tile`, which no thread reads now.
    if (threadIdx.x == 0) {
      Wide<T> total = tree<tile_warps, 1>(Combine(), warp_totals[tile % 2]);
      int bit = 0;
      for (; bit < top && (tile >> bit & 1) != 0; ++bit) total = Combine()(subtrees[bit], total);
      if (bit < top) {
        subtrees[bit] = total;
      } else if (to == nullptr) {
        totals[span] = total;
      }
    }
    if (to == nullptr) continue;

    packs.scan_block(levels, warp_totals[tile % 2]);
    for (u32 bits = tile; bits != 0; bits &= bits - 1) packs.join(subtrees[__ffs(bits) - 1]);
    UNROLL(16)
    for (int i = 0; i < 16; ++i) given[i / 4].at[i % 4] = narrowed<T>(packs.x[i / 4][i % 4]);
    if (packed && columns % 4 == 0) {
      UNROLL(4)
      for (int pack = 0; pack < 4; ++pack) {
        const int place = Packs::place(pack);
        if (exists(place)) store<4>(to + start + offset(place), given[pack]);
      }
    } else {
      UNROLL(16)
      for (int i = 0; i < 16; ++i) {
        const int place = Packs::place(i / 4) + i % 4;
        if (exists(place)) to[start + offset(place)] = given[i / 4].at[i % 4];
      }
    }
  }
}

}  // namespace outlive::generated::rows
