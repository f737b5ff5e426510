#pragma once

// The warps that sum the tiles of wgmma.cuh.

#include "codegen/kernels/product/wgmma_block.cuh"

namespace outlive::generated::wgmma {

template <class T, Tiling tiling>
class Multiplier {
 public:
  INLINE Multiplier(Shared<T, tiling>& shared, int warp) : shared_(shared), warp_(warp) {}

  // `keep(part, member, row, pair, first, second)` stores two neighbouring sums.
  template <class Keep>
  INLINE void store_all(const Sizes& sizes, Keep keep) {
    for_each_tile<tiling>(sizes, [&](const Tile& tile) {
      const Sums sums = sum(tile.steps);
#pragma unroll
      for (int i = 0; i < Sums::size; i += 2) {
        keep(tile.part, tile.member, tile.row + warp_ / 4 * 64 + Sums::row(i),
             tile.column / 2 + i / 4 * 4 + int(threadIdx.x % 4), sums.values[i],
             sums.values[i + 1]);
      }
    });
  }

  // Hands each tile to the finishers, rounded to the dtype of the factors.
  INLINE void stage_all(const Sizes& sizes) {
    for_each_tile<tiling>(sizes, [&](const Tile& tile) {
      const Sums sums = sum(tile.steps);
      stage([&](int slice) { return rounded(sums, slice); });
      if constexpr (tiling.pieces == 2) {
#pragma unroll
        for (int i = 0; i < slices; ++i) held_[i] = rounded(sums, slices + i);
      }
    });
    stage_held();
  }

 private:
  using Sums = Accumulator<tiling.columns>;
  static constexpr int slices = tiling.piece_columns() / 16;

  // A chain is never -0, so a lone one need not be added to +0.
  INLINE Sums sum(int steps) {
    Sums sums;
    if constexpr (tiling.chain_steps > 0) {
      Sums total{};
#pragma unroll 1
      for (int done = 0; done < steps; done += tiling.chain_steps) {
        chain(sums, lesser(tiling.chain_steps, steps - done));
#pragma unroll
        for (int i = 0; i < Sums::size; ++i) total.values[i] += sums.values[i];
      }
      return total;
    } else {
      chain(sums, steps);
      return sums;
    }
  }

  // Halfway through, the finishers are due to have room for the rest of the previous tile.
  INLINE void chain(Sums& sums, int steps) {
    step(sums, /*first=*/true);
    int done = 1;
    if constexpr (tiling.pieces == 2) {
#pragma unroll 1
      for (; done < steps / 2; ++done) step(sums, /*first=*/false);
      stage_held();
    }
#pragma unroll 1
    for (; done < steps; ++done) step(sums, /*first=*/false);
    hopper::wait_mma(sums);
    release();
  }

  INLINE void step(Sums& sums, bool first) {
    Barrier& empty = shared_.ring.consume(at_);
    const auto& stage = shared_.stages[at_.stage];
    hopper::begin_mma(sums);
#pragma unroll
    for (int k = 0; k < depth; k += 16)
      hopper::mma(sums, stage.a.factor(warp_ / 4, k), stage.b.factor(0, k), !first || k > 0);
    hopper::commit_mma();
    hopper::wait_mma<1>();
    if (!first) release();
    in_use_ = &empty;
    ++at_;
  }

  // Every block of the cluster writes to the stage, so each must hear that it is free.
  INLINE void release() {
    if constexpr (tiling.cluster == 1) {
      if (is_elected()) in_use_->arrive();
    } else {
      const unsigned lane = threadIdx.x % 32;
      if (lane < tiling.cluster) in_use_->arrive_in(lane);
    }
  }

  // The 16 columns from `16 * slice` on.
  static INLINE Fragment<T> rounded(const Sums& sums, int slice) {
    Accumulator<16> some;
#pragma unroll
    for (int i = 0; i < some.size; ++i) some.values[i] = sums.values[slice * some.size + i];
    return hopper::Rounded<T, 16>(some).columns_from(0);
  }

  template <class Slice>
  INLINE void stage(Slice slice_at) {
    const int lane = threadIdx.x % 32;
    shared_.finished.wait(pieces_++ - 1);
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      const Fragment<T> four = slice_at(slice);
      const T& to =
          shared_.panels[slice / 4](warp_ * 16 + lane % 16, slice % 4 * 16 + lane / 16 * 8);
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                       hopper::detail::shared_address(&to)),
                   "r"(four.pairs[0]), "r"(four.pairs[1]), "r"(four.pairs[2]), "r"(four.pairs[3])
                   : "memory");
    }
    __syncwarp();
    if (lane == 0) shared_.staged.arrive();
  }

  INLINE void stage_held() {
    if constexpr (tiling.pieces == 2) {
      if (pieces_ % 2 == 1) stage([&](int slice) { return held_[slice]; });
    }
  }

  Shared<T, tiling>& shared_;
  int warp_;
  typename Shared<T, tiling>::Ring::Cursor at_;
  Barrier* in_use_ = nullptr;  // The empty barrier of the stage that the latest batch reads.
  unsigned pieces_ = 0;        // That have been staged.
  Fragment<T> held_[slices];   // The second piece of the previous tile.
};

}  // namespace outlive::generated::wgmma
