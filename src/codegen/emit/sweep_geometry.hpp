#pragma once

#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {

// How a GPU's threads share a sweep. A team of threads takes a row, and each thread has `lanes`
// neighbouring elements, `trips` times over. A block has several teams, and for sums of columns
// each team takes `depth` rows in turn, so that the block covers a band.
struct SweepGeometry {
  static constexpr std::int64_t warp = 32;
  static constexpr std::int64_t max_trips_in_registers = 4;

  explicit SweepGeometry(const Body& body);

  // Of a row, in one block. Only a row that is too long for the registers has no fixed span.
  std::int64_t span() const { return team * lanes * trips.value(); }
  std::int64_t threads() const { return team * teams; }
  Extent blocks_down() const { return ceiling(rows, teams * depth); }

  // Whether a row is too long for the registers, so that each round of reductions reads it again.
  bool looped() const { return !trips.fixed() || trips.value() > max_trips_in_registers; }

  Extent rows = 1;
  Extent columns = 0;
  Extent trips = 1;
  Extent blocks_across = 1;
  std::int64_t lanes = 1;
  std::int64_t team = 256;
  std::int64_t teams = 1;
  std::int64_t depth = 1;

  // Whether the trips of a warp lie side by side, and so make one subtree of a pairwise sum.
  // Otherwise each trip of the whole team does.
  bool by_warps = false;

  // The arrays in memory that the sweep reads element by element.
  std::vector<Id> streams;

  // Whether the rounds read their row of each of those from a copy in shared memory.
  bool stashes = false;
};

}  // namespace outlive::detail::codegen
