#pragma once

// The warps that run the epilogue of wgmma.cuh. A piece of a tile is cut into patches, one for a
// warp at a time, and a patch into strips, one for a thread at a time. Each row of a strip is a
// chunk.

#include "codegen/kernels/product/wgmma_block.cuh"

namespace outlive::generated::wgmma {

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

}  // namespace outlive::generated::wgmma
