#pragma once

// What the roles of wgmma.cuh share: the order of the tiles, and the block's shared memory.

#include "codegen/kernels/hopper.cuh"
#include "codegen/kernels/product/wgmma_tiling.cuh"

namespace outlive::generated::wgmma {

using hopper::Accumulator;
using hopper::Barrier;
using hopper::Fragment;
using hopper::Panel;
using hopper::TensorMap;

struct Sizes {
  int parts;
  int batch;
  int m;
  int k;
  int n;
  int part_length;
};

struct Tile {
  int part;
  int member;
  int row;
  int column;
  int term;  // The first.
  int steps;
};

INLINE unsigned divide_up(unsigned count, unsigned size) { return (count + size - 1) / size; }

// For one thread of the warp. Unlike a test of its number, this tells the compiler that it is one.
INLINE bool is_elected() {
  unsigned elected;
  asm volatile("{ .reg .pred one; elect.sync _|one, ~0; selp.b32 %0, 1, 0, one; }" : "=r"(elected));
  return elected != 0;
}

// Tiles are numbered down the columns of a band, so that those in flight form a square, which
// shares the most in the L2 cache. Odd bands run backwards, starting where b is still there.
template <Tiling tiling>
class Schedule {
 public:
  INLINE explicit Schedule(const Sizes& sizes)
      : sizes_(sizes),
        down_(divide_up(sizes.m, tiling.cluster * tiling.rows)),
        across_(divide_up(sizes.n, tiling.columns)) {}

  INLINE bool done() const { return index_ >= sizes_.parts * sizes_.batch * down_ * across_; }
  INLINE void advance() { index_ += gridDim.x / tiling.cluster; }

  INLINE Tile tile() const {
    const unsigned matrix = index_ / (down_ * across_);
    const unsigned band = index_ % (down_ * across_) / (band_height * across_);
    const unsigned within = index_ % (down_ * across_) % (band_height * across_);
    const bool whole = band < down_ / band_height;
    const unsigned last_height = greater(down_ % band_height, 1U);
    const unsigned turn = whole ? within / band_height : within / last_height;
    const unsigned row = band * band_height + (whole ? within % band_height : within % last_height);
    const int part = sizes_.parts == 1 ? 0 : matrix / sizes_.batch;
    const int term = part * sizes_.part_length;
    return {.part = part,
            .member = int(matrix % sizes_.batch),
            .row = int((row * tiling.cluster + blockIdx.x % tiling.cluster) * tiling.rows),
            .column = int((band % 2 == 0 ? turn : across_ - 1 - turn) * tiling.columns),
            .term = term,
            .steps = int(divide_up(lesser(sizes_.part_length, sizes_.k - term), depth))};
  }

 private:
  static constexpr unsigned band_height = 16 / tiling.cluster;

  Sizes sizes_;
  unsigned down_;  // In clusters.
  unsigned across_;
  unsigned index_ = blockIdx.x / tiling.cluster;
};

template <Tiling tiling, class Visit>
INLINE void for_each_tile(const Sizes& sizes, Visit visit) {
#pragma unroll 1
  for (Schedule<tiling> schedule(sizes); !schedule.done(); schedule.advance())
    visit(schedule.tile());
}

// One step's terms of `size` rows of a, or columns of b. So many `sharers` each load some of it for
// all of them.
template <class T, int size, Layout layout, int sharers>
struct Operand {
  static constexpr int panel_rows = layout.along_k ? size : depth;

  INLINE void load(const TensorMap& map, int member, int outer, int term, Barrier& full) {
    const int first = blockIdx.x % sharers * (panel_rows / sharers);
#pragma unroll
    for (auto& panel : panels) {
      const int row = (layout.along_k ? outer : term) + first;
      const int column = layout.along_k ? term : outer + int(&panel - panels) * panel_columns;
      if constexpr (layout.batched) {
        copy(panel.elements[first], map, {member, row, column}, full);
      } else {
        copy(panel.elements[first], map, {row, column}, full);
      }
    }
  }

  template <int rank>
  static INLINE void copy(T* to, const TensorMap& map, const int (&first)[rank], Barrier& full) {
    if constexpr (sharers == 1) {
      hopper::load_box(to, map, first, full);
    } else {
      hopper::multicast_box((1 << sharers) - 1, to, map, first, full);
    }
  }

  // The 16 terms from `k` on, from the row or column `64 * band` on.
  INLINE auto factor(int band, int k) const {
    if constexpr (layout.along_k) {
      return moved(hopper::Factor<T, false>(panels[0].elements[64 * band], 16), 2 * k);
    } else {
      return moved(hopper::rows_from(panels[band], 0), 128 * k);
    }
  }

  Panel<T, panel_rows> panels[layout.along_k ? 1 : panels_for(size)];
};

// A piece of a rounded tile, on its way from the multipliers to the finishers.
template <class T, Tiling tiling, bool = (tiling.finishers > 0)>
struct Staging {
  Panel<T, tiling.rows> panels[tiling.piece_panels()];
};
template <class T, Tiling tiling>
struct Staging<T, tiling, false> {};

template <class T, Tiling tiling>
struct Shared : Staging<T, tiling> {
  using Ring = hopper::Pipeline<tiling.stages>;

  struct Stage {
    Operand<T, tiling.rows, tiling.a, 1> a;
    Operand<T, tiling.columns, tiling.b, tiling.cluster> b;
  };

  Stage stages[tiling.stages];
  Ring ring;
  Barrier staged;    // A piece is in the panels.
  Barrier finished;  // The panels are free again.
};

}  // namespace outlive::generated::wgmma
