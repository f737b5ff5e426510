#pragma once

// A product of 16-bit factors on Hopper's tensor cores. A block stays on its multiprocessor and
// takes tile after tile, and its warps have three roles:
//
// - The loader has the copy engine fill a ring of stages with the factors.
// - The multipliers sum a tile in their registers, round it, and leave it in shared memory.
// - The finishers run the epilogue from there, while the next tile is being summed. They read whole
//   rows, so their loads and stores are coalesced whatever the epilogue is.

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

// Tiles are numbered down the columns of a band, so that those in flight form a square, which
// shares the most in the L2 cache. Odd bands run backwards, starting where b is still there.
template <Tiling tiling, class Visit>
INLINE void for_each_tile(const Sizes& sizes, Visit visit) {
  constexpr unsigned cluster = tiling.cluster();
  constexpr unsigned band_height = 16 / tiling.down;
  const unsigned rank = blockIdx.x % cluster;
  const unsigned down = divide_up(sizes.m, tiling.down * tiling.rows);
  const unsigned across = divide_up(sizes.n, tiling.across * tiling.columns);
  const unsigned count = sizes.parts * sizes.batch * down * across;
#pragma unroll 1
  for (unsigned index = blockIdx.x / cluster; index < count; index += gridDim.x / cluster) {
    const unsigned matrix = index / (down * across);
    const unsigned band = index % (down * across) / (band_height * across);
    const unsigned within = index % (down * across) % (band_height * across);
    const bool whole = band < down / band_height;
    const unsigned last_height = greater(down % band_height, 1U);
    const unsigned turn = whole ? within / band_height : within / last_height;
    const unsigned row = band * band_height + (whole ? within % band_height : within % last_height);
    const unsigned column = band % 2 == 0 ? turn : across - 1 - turn;
    const int part = sizes.parts == 1 ? 0 : matrix / sizes.batch;
    const int term = part * sizes.part_length;
    visit(Tile{part, int(matrix % sizes.batch),
               int((row * tiling.down + rank % tiling.down) * tiling.rows),
               int((column * tiling.across + rank / tiling.down) * tiling.columns), term,
               int(divide_up(lesser(sizes.part_length, sizes.k - term), depth))});
  }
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
      return hopper::Factor<T, false>(&panels[0].elements[64 * band][0], 16).advanced(2 * k);
    } else {
      return hopper::rows_from(panels[band], 0).advanced(128 * k);
    }
  }

  Panel<T, panel_rows> panels[layout.along_k ? 1 : size / panel_columns];
};

// A piece of a rounded tile, on its way from the multipliers to the finishers.
template <class T, Tiling tiling, bool = (tiling.pieces > 0)>
struct Staging {
  Panel<T, tiling.rows> panels[tiling.piece_panels()];
};
template <class T, Tiling tiling>
struct Staging<T, tiling, false> {};

template <class T, Tiling tiling>
struct Shared : Staging<T, tiling> {
  using Ring = hopper::Pipeline<tiling.stages>;

  struct Stage {
    Operand<T, tiling.rows, tiling.a, tiling.across> a;
    Operand<T, tiling.columns, tiling.b, tiling.down> b;
  };

  Stage stages[tiling.stages];
  Ring ring;
  Barrier staged;
  Barrier finished;
};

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
    const unsigned lane = threadIdx.x % 32;
    if constexpr (tiling.cluster() == 1) {
      if (lane == 0) in_use_->arrive();
    } else {
      if (lane < tiling.cluster()) in_use_->arrive_in(lane);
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

// One thread's rows of the staged piece.
template <class T, int rows>
struct Strip {
  // `column` is one of the whole product's, and must lie in this piece.
  template <int count>
  INLINE Pack<T, count> read(int row, int column) const {
    const unsigned within = column - first_column;
    return generated::load<count>(
        &panels[within / panel_columns](first_row + row, within % panel_columns));
  }

  Panel<T, rows>* panels;
  int first_row;  // In the tile.
  int first_column;
};

// Combines the strips of a patch pairwise, down each of its columns.
template <class Combine, class T>
INLINE T down_patch(Combine combine, T x) {
  x = combine(x, T(__shfl_xor_sync(~0U, +x, 8)));
  return combine(x, T(__shfl_xor_sync(~0U, +x, 16)));
}

// All threads of a warp call `finish(member, strip, chunk, staged)` together, for each patch that
// has an element of the product. Strips and chunks are counted in the whole product.
template <class T, Tiling tiling, class Finish>
INLINE void finish_all(Shared<T, tiling>& shared, const Sizes& sizes, int warp, Finish finish) {
  constexpr unsigned across = tiling.piece_columns() / tiling.patch_columns();
  constexpr unsigned chunks = tiling.patch_columns() / chunk_columns;
  const unsigned lane = threadIdx.x % 32;
  unsigned pieces = 0;
  for_each_tile<tiling>(sizes, [&](const Tile& tile) {
#pragma unroll 1
    for (int piece = 0; piece < tiling.pieces; ++piece) {
      const int first = tile.column + piece * tiling.piece_columns();
      shared.staged.wait(pieces++);
#pragma unroll 1
      for (unsigned patch = warp; patch < tiling.patches(); patch += tiling.finishers()) {
        const int top = patch / across * tiling.patch_rows();
        const int left = first + patch % across * tiling.patch_columns();
        if (tile.row + top >= sizes.m || left >= sizes.n) continue;
        const int row = top + lane / chunks * tiling.strip;
        finish(tile.member, unsigned(tile.row + row) / tiling.strip,
               unsigned(left) / chunk_columns + lane % chunks,
               Strip<T, tiling.rows>{shared.panels, row, first});
      }
      __syncwarp();
      if (lane == 0) shared.finished.arrive();
    }
  });
}

// `output` is the `finish` of `finish_all` or, with no pieces, the `keep` of `store_all`.
template <class T, Tiling tiling, class Output>
INLINE void multiply(char* memory, const Sizes& sizes, const TensorMap& a, const TensorMap& b,
                     Output output) {
  static_assert(sizeof(Shared<T, tiling>) <= tiling.shared_bytes());
  auto& shared = *reinterpret_cast<Shared<T, tiling>*>(memory);
  constexpr int multiplying = 4 * tiling.multipliers();
  constexpr int loader = tiling.threads() - 32;
  constexpr bool trades_registers = tiling.multiplier_registers() > tiling.launch_registers();
  if (threadIdx.x == 0) {
    shared.ring.init(1, tiling.cluster() * multiplying);
    shared.staged.init(multiplying);
    shared.finished.init(tiling.finishers());
  } else if (threadIdx.x == loader) {
    asm volatile("prefetch.tensormap [%0]; prefetch.tensormap [%1];" ::"l"(&a), "l"(&b));
  }
  tiling.cluster() > 1 ? hopper::cluster_sync() : __syncthreads();

  // The shuffle tells the compiler that all lanes agree, so addresses stay in uniform registers.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  if (warp < multiplying) {
    if constexpr (trades_registers) hopper::grow_registers<tiling.multiplier_registers()>();
    Multiplier<T, tiling> multiplier(shared, warp);
    if constexpr (tiling.pieces > 0) {
      multiplier.stage_all(sizes);
    } else {
      multiplier.store_all(sizes, output);
    }
  } else {
    if constexpr (trades_registers) hopper::shrink_registers<tiling.helper_registers()>();
    if (warp == loader / 32) {
      if (threadIdx.x == loader) load(shared, sizes, a, b);
    } else if constexpr (tiling.pieces > 0) {
      finish_all(shared, sizes, warp - multiplying, output);
    }
  }
  if constexpr (tiling.cluster() > 1) hopper::cluster_sync();
}

}  // namespace outlive::generated::wgmma
