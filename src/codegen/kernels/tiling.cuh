#pragma once

// What the host compiles into a tiled loop, and what it adds to its task. The host compiler builds
// this too.

#include "codegen/kernels/loop_task.cuh"

namespace outlive::loops {

// Along which side of a tile an array's elements are neighbours, in aligned vectors.
enum class Vectors : unsigned char { none, of_lanes, of_steps };

// What a kernel knows of one operand or result.
struct SlotForm {
  unsigned moving_axes;  // Bit i is set unless the stride along axis i is 0.
  Vectors vectors;
  bool in_term;  // Whether a reduction needs it before its result is known.
  int constant;  // The value of a small integer, or else -1.
};

// A thread's tile is `steps` runs of `lanes` neighbours. A team of 2^team_bits threads takes one
// part of a row, and a block has 2^width_bits teams.
//
// Along a row, the members of a team take turns, a run at a time. Across rows, the lanes of a run
// are in neighbouring rows, and the steps of a tile are neighbours in those rows.
struct Tiling {
  int lanes;
  int steps;
  int team_bits;
  int width_bits;
  int inner_axes;
  int axes;
  bool across_rows;
  bool whole_rows;  // A row is one part.
  Stage stage;      // That of a map is `apply`.
};

// For n below 2^31, n / divisor is (n + (n * factor >> 32)) >> shift, after Granlund and
// Montgomery.
struct Divisor {
  unsigned factor;
  unsigned shift;
};

// Along rows, the parts of a row go to neighbouring teams. Across rows, the same part of all rows
// goes to neighbouring blocks. `period` is the number of these neighbours.
struct TileGrid {
  unsigned blocks;
  unsigned period;
  Divisor by_period;
  Divisor by_extents[max_axes];
};

template <int count>
struct TiledTask {
  TileGrid grid;
  Loop loop;
  Slot slots[count];
};

}  // namespace outlive::loops
