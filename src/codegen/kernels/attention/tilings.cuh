#pragma once

// How the kernels on tensor cores divide their work. The emitter chooses these, and the
// kernels take them as template arguments.

namespace outlive::generated::attention {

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
  int team;            // So many of them, 1, 2 or 4, share 16 rows.
  int stages = 2;      // Of the ring of panels.
  int split = 0;       // Unless it is 0, a block takes one span of keys. See `Spans`.
  bool spans = false;  // A block may meet several spans, and merges them itself.
};

}  // namespace outlive::generated::attention
