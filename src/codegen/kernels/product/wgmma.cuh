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

// One thread's rows of the staged piece.
template <class T, int rows>
struct Strip {
  // `column` is one of the whole product's, and must lie in this piece.
  template <int count>
  INLINE Pack<T, count> read(int row, int column) const {
    const unsigned within = column - first_column;
    const unsigned line = first_row + row;
    return generated::load<count>(
        &panels[within / panel_columns].elements[line][within % panel_columns ^ line % 8 * 8]);
  }

  Panel<T, rows>* panels;
  int first_row;  // In the tile.
  int first_column;
};

// Combines the threads of a patch pairwise, down each of its columns. So many lie side by side.
template <int across, class Combine, class T>
INLINE T down_patch(Combine combine, T x) {
#pragma unroll
  for (int step = across; step < 32; step *= 2) x = combine(x, T(__shfl_xor_sync(~0U, +x, step)));
  return x;
}

// Where a warp of the epilogue is. It has every `finishers`-th patch of each piece.
template <Tiling tiling>
class Walk {
 public:
  INLINE Walk(const Sizes& sizes, unsigned warp)
      : schedule_(sizes),
        tile_(schedule_.tile()),
        m_(sizes.m),
        n_(sizes.n),
        warp_(warp),
        patch_(warp) {}

  INLINE bool done() const { return schedule_.done(); }
  INLINE bool starts_piece() const { return patch_ == warp_ && turn_ == 0; }
  INLINE bool has_elements() const {
    return !done() && (m_ % (tiling.cluster * tiling.rows) == 0 || tile_.row + top() < m_) &&
           (n_ % tiling.columns == 0 || left() < n_);
  }

  INLINE void advance() {
    if (tiling.turns > 1 && ++turn_ < tiling.turns) return;
    turn_ = 0;
    if ((patch_ += tiling.finishers) < tiling.patches()) return;
    patch_ = warp_;
    if (tiling.pieces > 1 && ++piece_ < tiling.pieces) return;
    piece_ = 0;
    schedule_.advance();
    tile_ = schedule_.tile();
  }

  // The thread's place in the whole product.
  INLINE int member() const { return tile_.member; }
  INLINE unsigned strip() const { return (tile_.row + row()) / tiling.strip; }
  INLINE unsigned chunk() const { return unsigned(left()) / tiling.chunk + threadIdx.x % chunks; }

  // Its first row in the tile, and the first column of the piece in the product.
  INLINE unsigned row() const {
    return top() + (threadIdx.x % 32 / chunks * tiling.turns + turn_) * tiling.strip;
  }
  INLINE int piece_column() const { return tile_.column + piece_ * tiling.piece_columns(); }

 private:
  static constexpr unsigned across = tiling.piece_columns() / tiling.patch_columns();
  static constexpr unsigned chunks = tiling.patch_columns() / tiling.chunk;

  INLINE int top() const { return patch_ / across * tiling.patch_rows(); }
  INLINE int left() const { return piece_column() + patch_ % across * tiling.patch_columns(); }

  Schedule<tiling> schedule_;
  Tile tile_;
  int m_;
  int n_;
  unsigned warp_;
  unsigned patch_;
  int piece_ = 0;
  int turn_ = 0;
};

// All threads of a warp call these together, for each patch that has an element of the product.
// `fetch(member, strip, chunk)` starts the loads of a strip while the one before is finished, and
// `finish(member, strip, chunk, staged, fetched)` gets what it returns.
template <class Fetch, class Finish>
struct Epilogue {
  Fetch fetch;
  Finish finish;
};

template <class T, Tiling tiling, class Fetch, class Finish>
INLINE void finish_all(Shared<T, tiling>& shared, const Sizes& sizes, int warp,
                       const Epilogue<Fetch, Finish>& epilogue) {
  Walk<tiling> next(sizes, warp);
  decltype(epilogue.fetch(0, 0, 0)) ahead;
  if (next.has_elements()) ahead = epilogue.fetch(next.member(), next.strip(), next.chunk());
#pragma unroll 1
  for (unsigned pieces = 0; !next.done();) {
    const Walk<tiling> at = next;
    const auto fetched = ahead;
    next.advance();
    if (next.has_elements()) ahead = epilogue.fetch(next.member(), next.strip(), next.chunk());
    if (at.starts_piece()) shared.staged.wait(pieces++);
    if (at.has_elements()) {
      epilogue.finish(at.member(), at.strip(), at.chunk(),
                      Strip<T, tiling.rows>{shared.panels, int(at.row()), at.piece_column()},
                      fetched);
    }
    if (next.starts_piece()) {
      __syncwarp();
      if (threadIdx.x % 32 == 0) shared.finished.arrive();
    }
  }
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
