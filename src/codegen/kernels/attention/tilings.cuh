#pragma once

// How the kernels on tensor cores divide their work. The emitter chooses these, and the
// kernels take them as template arguments.

#include "math/convert.hpp"

namespace outlive::generated::attention {

// On Hopper: the features of a box of the copy engine, and the shared memory of a block.
inline constexpr int panel_features = 64;
inline constexpr int most_shared_bytes = 227 << 10;

struct HopperTiling {
  int warpgroups;  // That compute. Each takes 64 queries of a tile.
  int block;       // Keys.
  int query_stages = 1;
  int key_stages = 1;
  int value_stages = 1;
  bool together =
      true;  // The registers hold a block's scores beside the weights of the block before.

  // Where the sums of a tile's earlier spans wait, if there can be any.
  enum Memory { none, local, shared } earlier = none;
};

struct MmaTiling {
  int warps;
  int team;              // So many of them, 1, 2 or 4, share 16 rows.
  int stages = 2;        // Of the ring of panels.
  int split = 0;         // Unless it is 0, a block takes one span of keys. See `Spans`.
  bool spans = false;    // A block may meet several spans, and merges them itself.
  bool loaders = false;  // As many warps again copy the keys and values, and do nothing else.
  int halves = 2;        // With 1, no tile uses more than 8 rows.
};

// A block owns a tile of one side's rows, and walks over those of the other side.
struct GradientTiling {
  static constexpr int rows = 128;  // Of a tile.

  bool of_keys;
  int scored_width;        // Of the sums for queries or keys.
  int valued_width;        // Of those for values.
  bool two_walks = false;  // The sums for keys and for values do not fit in the registers together.
  int step = 32;           // So many rows of the other side are taken at once.
  int stages = 3;          // Buffers for those. Two are in use at a time.
  int own_stages = 1;      // With two buffers for the tile, the next one comes early.

  OUTLIVE_MATH constexpr int sum_registers() const {
    if (!of_keys) return scored_width / 2;
    if (!two_walks) return (scored_width + valued_width) / 2;
    return (scored_width > valued_width ? scored_width : valued_width) / 2;
  }
};

}  // namespace outlive::generated::attention
