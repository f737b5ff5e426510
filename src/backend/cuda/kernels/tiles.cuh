#pragma once

// Transposes through shared memory, so that a warp both reads and writes neighbours.

#include "backend/cuda/kernels/tiles.hpp"

namespace outlive::detail::cuda {

// One side of a tile: the offset of each position in both views.
struct TileSide {
  long long from[Tiles::threads];
  long long to[Tiles::threads];

  // Returns how many of the `1 << bits` positions of the tile with this index are inside `walk`.
  __device__ int locate(const Walk& walk, long long tile, int bits, int position) {
    const long long first = tile << bits;
    const int length = static_cast<int>(min(walk.count - first, 1LL << bits));
    if (position >= length) return length;
    unsigned long long rest = first + position;
    long long in_from = 0;
    long long in_to = 0;
#pragma unroll 1
    for (int axis = 0; axis < walk.rank; ++axis) {
      const unsigned long long outer = axis + 1 == walk.rank ? 0 : rest / walk.extents[axis];
      const long long index = rest - outer * walk.extents[axis];
      in_from += index * walk.from_strides[axis];
      in_to += index * walk.to_strides[axis];
      rest = outer;
    }
    from[position] = in_from;
    to[position] = in_to;
    return length;
  }
};

struct Tile {
  alignas(16) char items[Tiles::max_bytes + Tiles::max_bytes / 32];
  TileSide written;
  TileSide read;
};

// Moves a tile of `rows` by `columns` items. A row is loaded together, and a column is stored
// together.
template <class Item, class Load, class Store>
__device__ void transpose(const Tiles& tiles, Tile& tile, int rows, int columns, Load load,
                          Store store) {
  constexpr int share = Tiles::capacity(sizeof(Item)) / Tiles::threads;
  const int thread = threadIdx.x;
  // A gap after each row, or each 32 items, spreads a column over the banks.
  const int gap_bits = max(tiles.read_bits, 5);
  const auto slot = [&](int at) -> Item& {
    return reinterpret_cast<Item*>(tile.items)[at + (at >> gap_bits)];
  };

  if (const int column = thread & ((1 << tiles.read_bits) - 1); column < columns) {
    const char* const from = tiles.read.from + tile.read.from[column];
    const int end = rows << tiles.read_bits;
    Item held[share];  // All loads are under way before the first is waited for.
#pragma unroll
    for (int i = 0; i < share; ++i) {
      if (i % 4 == 0 && i * Tiles::threads >= end) break;
      const int row = min((thread + i * Tiles::threads) >> tiles.read_bits, rows - 1);
      held[i] = load(from + tile.written.from[row]);
    }
#pragma unroll
    for (int i = 0; i < share; ++i) {
      if (i % 4 == 0 && i * Tiles::threads >= end) break;
      slot(thread + i * Tiles::threads) = held[i];
    }
  }
  __syncthreads();
  if (const int row = thread & ((1 << tiles.written_bits) - 1); row < rows) {
    char* const to = tiles.written.to + tile.written.to[row];
    const int step = Tiles::threads >> tiles.written_bits;
#pragma unroll 4
    for (int column = thread >> tiles.written_bits; column < columns; column += step) {
      store(to + tile.read.to[column], slot((row << tiles.read_bits) + column));
    }
  }
}

template <class T>
struct alignas(2 * sizeof(T)) Pair {
  T first;
  T second;
};

template <class T>
__device__ void copy_tile(const Tiles& tiles, Tile& tile, int rows, int columns) {
  if constexpr (sizeof(T) == 2) {
    const auto load = [&](const char* from) {
      return uint2{math::read<unsigned>(from), math::read<unsigned>(from + tiles.second_row)};
    };
    const auto store = [&](char* to, uint2 square) {
      const auto upper = math::bit_cast<Pair<T>>(square.x);
      const auto lower = math::bit_cast<Pair<T>>(square.y);
      const Pair<T> left{upper.first, lower.first};
      const Pair<T> right{upper.second, lower.second};
      math::write(to, math::bit_cast<unsigned>(left));
      math::write(to + tiles.second_column, math::bit_cast<unsigned>(right));
    };
    if (tiles.in_squares) return transpose<uint2>(tiles, tile, rows, columns, load, store);
  }
  transpose<T>(
      tiles, tile, rows, columns, [](const char* from) { return math::read<T>(from); },
      [](char* to, T element) { math::write(to, element); });
}

// Calls `move(tile, rows, columns)` for this block's share of the tiles.
template <class Move>
__device__ void for_each_tile(const Tiles& tiles, Move move) {
  __shared__ Tile tile;
  for (unsigned long long index = blockIdx.x; index < tiles.count; index += gridDim.x) {
    const long long across = index / tiles.along_written;
    const long long down = index - across * tiles.along_written;
    // From opposite ends of the block, so that different warps do the two sides.
    const int rows = tile.written.locate(tiles.written, down, tiles.written_bits, threadIdx.x);
    const int columns =
        tile.read.locate(tiles.read, across, tiles.read_bits, Tiles::threads - 1 - threadIdx.x);
    __syncthreads();
    move(tile, rows, columns);
    __syncthreads();
  }
}

}  // namespace outlive::detail::cuda
