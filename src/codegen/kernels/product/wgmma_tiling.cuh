#pragma once

// How a product on `wgmma` divides its work and its memory. The compiler chooses this, and the
// kernel takes it as a template argument, so both build this file.

#include "math/convert.hpp"

namespace outlive::generated::wgmma {

inline constexpr int warpgroup = 128;
inline constexpr int depth = 64;           // The terms of one step.
inline constexpr int panel_columns = 64;   // Of 16 bits each, in a swizzled row of shared memory.
inline constexpr int max_registers = 248;  // Of a thread, in the units that can be traded.

OUTLIVE_MATH constexpr int panels_for(int columns) { return (columns - 1) / panel_columns + 1; }

// How a factor lies in memory.
struct Layout {
  bool along_k = true;   // Whether its terms are neighbours.
  bool batched = false;  // Whether each member of the batch has its own.
};

struct Tiling {
  // Of a tile. A warpgroup multiplies 64 of its rows.
  int rows = 0;
  int columns = 0;

  // The warps that run the epilogue. With none, the sums go to memory as they are.
  int finishers = 0;

  // A tile reaches the finishers in one piece, or in two halves to leave more room for the ring.
  int pieces = 1;

  int cluster = 1;      // So many blocks take tiles below each other, and share their loads of b.
  int chunk = 8;        // The columns that a thread of the epilogue takes together.
  int strip = 1;        // The rows that a thread of the epilogue takes together.
  int turns = 1;        // The strips that it takes one after another, to combine their columns.
  int chain_steps = 0;  // If this is not 0, the kernel adds chains of so many steps.
  int stages = 0;       // Of the ring.
  Layout a{};
  Layout b{};

  // The warpgroups that multiply, and those that have the finishers and the loader.
  OUTLIVE_MATH constexpr int multipliers() const { return rows / 64; }
  OUTLIVE_MATH constexpr int helpers() const { return finishers / 4 + 1; }
  OUTLIVE_MATH constexpr int threads() const {
    return multipliers() * warpgroup + 32 * (finishers + 1);
  }
  OUTLIVE_MATH constexpr int piece_columns() const { return columns / pieces; }
  OUTLIVE_MATH constexpr int piece_panels() const { return panels_for(piece_columns()); }

  // A warp of the epilogue takes a patch at a time, and each of its threads a strip of chunks.
  OUTLIVE_MATH constexpr int patch_columns() const {
    return columns % panel_columns == 0 ? panel_columns : columns % 32 == 0 ? 32 : 16;
  }
  OUTLIVE_MATH constexpr int patch_rows() const {
    return 32 * chunk / patch_columns() * strip * turns;
  }

  OUTLIVE_MATH constexpr int patches() const {
    return rows / patch_rows() * piece_columns() / patch_columns();
  }

  // Where its columns are neighbours, b is loaded in whole panels.
  OUTLIVE_MATH constexpr int loaded_columns() const {
    return b.along_k ? columns : panels_for(columns) * panel_columns;
  }
  OUTLIVE_MATH constexpr int stage_bytes() const { return (rows + loaded_columns()) * depth * 2; }
  OUTLIVE_MATH constexpr int shared_bytes() const {
    constexpr int barriers = 1024;
    return stages * stage_bytes() + barriers +
           (finishers > 0 ? rows * piece_panels() * panel_columns * 2 : 0);
  }

  // Each thread's registers: at the launch, and once the multipliers have taken what they need.
  OUTLIVE_MATH constexpr int launch_registers() const {
    const int warpgroups = multipliers() + helpers();
    return warpgroups > 2 ? 512 / warpgroups / 8 * 8 : max_registers;
  }
  OUTLIVE_MATH constexpr int multiplier_registers() const {
    const int needed =
        (chain_steps > 0 ? columns : columns / 2) + (pieces == 2 ? columns / 8 : 0) + 24;
    return needed > launch_registers() ? needed : launch_registers();
  }
  OUTLIVE_MATH constexpr int helper_registers() const {
    const int taken = multipliers() * (multiplier_registers() - launch_registers());
    return (launch_registers() * helpers() - taken) / helpers() / 8 * 8;
  }
};

}  // namespace outlive::generated::wgmma
