#pragma once

// A product of 16-bit factors on Hopper's tensor cores. A block stays on its multiprocessor and
// takes tile after tile, and its warps have three roles:
//
// - The loader has the copy engine fill a ring of stages with the factors.
// - The multipliers sum a tile in their registers, round it, and leave it in shared memory.
// - The finishers run the epilogue from there, while the next tile is being summed. They read whole
//   rows, so their loads and stores are coalesced whatever the epilogue is.

#include "codegen/kernels/product/wgmma_finisher.cuh"
#include "codegen/kernels/product/wgmma_multiplier.cuh"

namespace outlive::generated::wgmma {

template <class T, Tiling tiling>
INLINE void load(Shared<T, tiling>& shared, const Sizes& sizes, const TensorMap& a,
                 const TensorMap& b) {
  typename Shared<T, tiling>::Ring::Cursor at;
  for_each_tile<tiling>(sizes, [&](const Tile& tile) {
#pragma unroll 1
    for (int term = tile.term; term < tile.term + tile.steps * depth; term += depth, ++at) {
      Barrier& full = shared.ring.produce(at);
      auto& stage = shared.stages[at.stage];
      full.arrive_expecting(sizeof stage);
      stage.a.load(a, tile.member, tile.row, term, full);
      stage.b.load(b, tile.member, tile.column, term, full);
    }
  });
}

// `output` is an `Epilogue` or, with no finishers, the `keep` of `store_all`.
template <class T, Tiling tiling, class Output>
INLINE void multiply(char* memory, const Sizes& sizes, const TensorMap& a, const TensorMap& b,
                     Output output) {
  static_assert(sizeof(Shared<T, tiling>) <= tiling.shared_bytes());
  auto& shared = *reinterpret_cast<Shared<T, tiling>*>(memory);
  constexpr int multiplying = 4 * tiling.multipliers();
  constexpr int finishing = tiling.finishers == 0 || tiling.finishers < tiling.patches()
                                ? tiling.finishers
                                : tiling.patches();
  constexpr int loader = tiling.threads() - 32;
  constexpr bool trades_registers = tiling.multiplier_registers() > tiling.launch_registers();
  if (threadIdx.x == 0) {
    shared.ring.init(1, tiling.cluster * multiplying);
    shared.staged.init(multiplying);
    shared.finished.init(greater(finishing, 1));
  } else if (threadIdx.x == loader) {
    asm volatile("prefetch.tensormap [%0]; prefetch.tensormap [%1];" ::"l"(&a), "l"(&b));
  }
  tiling.cluster > 1 ? hopper::cluster_sync() : __syncthreads();

  // The shuffle tells the compiler that all lanes agree, so addresses stay in uniform registers.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  if (warp < multiplying) {
    if constexpr (trades_registers) hopper::grow_registers<tiling.multiplier_registers()>();
    Multiplier<T, tiling> multiplier(shared, warp);
    if constexpr (tiling.finishers > 0) {
      multiplier.stage_all(sizes);
    } else {
      multiplier.store_all(sizes, output);
    }
  } else {
    if constexpr (trades_registers) hopper::shrink_registers<tiling.helper_registers()>();
    if (warp == loader / 32) {
      if (is_elected()) load(shared, sizes, a, b);
    } else if constexpr (tiling.finishers > 0) {
      if (warp < multiplying + finishing) finish_all(shared, sizes, warp - multiplying, output);
    }
  }
  if constexpr (tiling.cluster > 1) hopper::cluster_sync();
}

}  // namespace outlive::generated::wgmma
