#pragma once

// One tile of a product on `mma.sync`. The factors pass through a ring of stages in shared memory.
// A chain of terms is one accumulator's, so a tile with few rows reaches the memory's speed only if
// all threads fetch far ahead for the few that multiply, and if teams take chains side by side.

#include "codegen/kernels/mma.cuh"

namespace outlive::generated::mma {

// `extent` rows of a, or columns of b, for `step` terms. They lie in a stage as they do in global
// memory. If `copied`, fetching starts a copy of `lanes` elements, and otherwise it computes them.
template <class Element, int extent, int step, int lanes, bool along_k, bool copied, int threads>
struct Factor {
  static_assert(along_k || extent >= 16);
  using T = Element;
  static constexpr int outers = extent;
  static constexpr int terms = step;
  static constexpr int team = threads;
  static constexpr int size = extent * step;
  static constexpr int rows = along_k ? extent : step;
  static constexpr int length = along_k ? step : extent;

  // Up to a warp fetches a row. So a thread's elements share few rows and few columns, and the
  // arithmetic of their indices.
  static constexpr int width = length / lanes < 32 ? length / lanes : 32;
  static constexpr int height = threads / width;
  static constexpr int across = length / lanes / width;
  static constexpr int packs = (rows + height - 1) / height * across;

  // Pieces of 16 bytes change places within their row, so that those of 8 rows fill all banks.
  static INLINE unsigned place(unsigned row, unsigned column) {
    constexpr unsigned span = length < 64 ? length : 64;
    return row * length + (column ^ row % 8 * span / 64 * 8);
  }

  template <class Visit>
  static INLINE void for_each_pack(const Visit& visit) {
    const unsigned thread = threadIdx.x % threads;
#pragma unroll
    for (int i = 0; i < packs; ++i) {
      const unsigned row = thread / width + i / across * height;
      if (rows % height == 0 || row < rows) visit(i, row, thread % width + i % across * width);
    }
  }

  template <class Fetch>
  INLINE void fetch(const Fetch& from, int turn, T* stage) {
    for_each_pack([&](int i, unsigned row, unsigned pack) {
      T* to = copied ? stage + place(row, pack * lanes) : held[i].at;
      if constexpr (along_k) {
        from(row, turn * (step / lanes) + pack, to);
      } else {
        from(pack, turn * step + row, to);
      }
    });
  }

  INLINE void put(T* stage) const {
    if constexpr (!copied) {
      for_each_pack([&](int i, unsigned row, unsigned pack) {
        store<lanes>(stage + place(row, pack * lanes), held[i]);
      });
    }
  }

  // Reads 16 by 16 elements, from `first + outer` and `term` on. All are multiples of 16; the last
  // two are constants, and `outer` has no bit of `first`. The words are those of one first factor,
  // or of two `second` ones.
  template <bool second>
  static INLINE void read(u32 (&to)[4], const T* stage, unsigned first, int outer, int term) {
    const unsigned lane = threadIdx.x % 32;
    const unsigned corner = first + ((second ? lane / 2 : lane) & 8);
    const unsigned depth = (second ? lane : lane / 2) & 8;
    const unsigned own =
        along_k ? place((corner + lane % 8) % extent, depth) : place(depth + lane % 8, corner);
    const int row = along_k ? outer : term;
    const int column = along_k ? term : outer;
    load_matrices<!along_k>(to, stage + (own ^ column % 64) + (row * length + column / 64 * 64));
  }

  Pack<T, lanes> held[packs];
};

// A warp's sums, in a tile that `down` by `across` warps of a team share. Its others only fetch.
template <class A, class B, int down, int across>
struct Sums {
  static constexpr int high = (A::outers / down + 15) / 16;
  static constexpr int wide = (B::outers / across + 15) / 16;
  static constexpr int pitch = wide * across * 16 + 8;  // The gap spreads rows over the banks.

  static INLINE unsigned warp() { return threadIdx.x % A::team / 32; }
  static INLINE bool multiplies() {
    return down * across * 32 == A::team || warp() < down * across;
  }
  static INLINE unsigned top() { return warp() / across % down * high * 16; }
  static INLINE unsigned left() { return warp() % across * wide * 16; }

  INLINE void add_stage(const typename A::T* stage) {
    constexpr int runs = A::terms / 16;
    constexpr int early = high * wide <= 2 ? 3 : 1;  // Runs that are read before their turn.
    u32 a[runs][high][4];
    u32 b[runs][wide][4];
#pragma unroll
    for (int run = -early; run < runs; ++run) {
      if (const int next = run + early; next < runs) {
#pragma unroll
        for (int i = 0; i < high; ++i)
          A::template read<false>(a[next][i], stage, top(), i * 16, next * 16);
#pragma unroll
        for (int j = 0; j < wide; ++j)
          B::template read<true>(b[next][j], stage + A::size, left(), j * 16, next * 16);
      }
      if (run >= 0) add_run(a[run], b[run]);
    }
  }

  INLINE void add_run(const u32 (&a)[high][4], const u32 (&b)[wide][4]) {
#pragma unroll
    for (int i = 0; i < high; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * wide; ++j)
        multiply_add<typename A::T>(at[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
    }
  }

  // Adds a chain, which then starts anew.
  INLINE void take(Sums& chain) {
#pragma unroll
    for (int i = 0; i < high * wide * 8; ++i) {
      f32& sum = chain.at[i / 8 / wide][i / 4 % (2 * wide)][i % 4];
      at[i / 8 / wide][i / 4 % (2 * wide)][i % 4] += sum;
      sum = 0;
    }
  }

  INLINE void post(f32* tile) const {
    const unsigned lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 2 * high; ++i) {
      const unsigned row = top() + i * 8 + lane / 4;
      if (A::outers < 16 && row >= A::outers) continue;
#pragma unroll
      for (int j = 0; j < 2 * wide; ++j) {
        const f32* pair = at[i / 2][j] + i % 2 * 2;
        store<2>(tile + row * pitch + left() + j * 8 + lane % 4 * 2, {pair[0], pair[1]});
      }
    }
  }

  f32 at[high][2 * wide][4] = {};
};

// Adds the teams' tiles in order, to +0, and finishes `lanes` neighbours at a time.
template <int rows, int columns, int pitch, int teams, int threads, int lanes, class Finish>
INLINE void finish_tile(const f32* tiles, const Finish& finish) {
  constexpr int width = columns / lanes;
#pragma unroll 2
  for (unsigned pack = threadIdx.x; pack < rows * width; pack += threads) {
    f32 sums[lanes] = {};
#pragma unroll
    for (int team = 0; team < teams; ++team) {
      const auto own =
          load<lanes>(tiles + (team * rows + pack / width) * pitch + pack % width * lanes);
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) sums[lane] += own.at[lane];
    }
    finish(pack / width, pack % width, sums);
  }
}

// Each team takes `turns` stages of terms, after those of the team before, and fetches `ahead` of
// them in advance. Unless `chain` is 0, a chain ends after so many turns.
template <class A, class B, int down, int across, int teams, int ahead, int chain, int lanes,
          class FetchA, class FetchB, class Finish>
INLINE void multiply(char* shared, int turns, const FetchA& fetch_a, const FetchB& fetch_b,
                     const Finish& finish) {
  using T = typename A::T;
  using Tile = Sums<A, B, down, across>;
  const int team = teams == 1 ? 0 : threadIdx.x / A::team;
  const auto stage = [&](unsigned turn) {
    return reinterpret_cast<T*>(shared) + (turn % (ahead + 1) * teams + team) * (A::size + B::size);
  };
  A a;
  B b;
  const auto fetch = [&](int turn) {
    if (turn < turns) {
      b.fetch(fetch_b, team * turns + turn, stage(turn) + A::size);
      a.fetch(fetch_a, team * turns + turn, stage(turn));
    }
    commit_copies();
  };
  const auto put = [&](int turn) {
    if (turn < turns) {
      b.put(stage(turn) + A::size);
      a.put(stage(turn));
    }
  };

#pragma unroll 1
  for (int turn = 0; turn < ahead; ++turn) {
    fetch(turn);
    put(turn);
  }
  Tile sums;
  Tile totals;
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    wait_copies<ahead - 1>();
    __syncthreads();
    fetch(turn + ahead);
    if (Tile::multiplies()) sums.add_stage(stage(turn));
    if constexpr (chain > 0) {
      if ((turn + 1) % chain == 0) totals.take(sums);
    }
    put(turn + ahead);
  }
  if constexpr (chain > 0) totals.take(sums);

  f32* tiles = reinterpret_cast<f32*>(shared);
  __syncthreads();
  if (Tile::multiplies()) (chain > 0 ? totals : sums).post(tiles + team * A::outers * Tile::pitch);
  __syncthreads();
  finish_tile<A::outers, B::outers, Tile::pitch, teams, teams * A::team, lanes>(tiles, finish);
}

}  // namespace outlive::generated::mma
