#pragma once

// What a product on `wgmma` can read, and how it is best divided. The lowering asks how to split
// its sum, and the emitter asks for the tiles once it knows the epilogue.

#include "codegen/ir/lowered.hpp"
#include "codegen/kernels/product/wgmma_tiling.cuh"

namespace outlive::detail::codegen {

namespace wgmma = generated::wgmma;

// A factor as the copy engine sees it: the last axis of the window is contiguous.
struct MappedFactor {
  Window window;
  wgmma::Layout layout;
};

// Of a [batch, m, k] if `which` is 0, and otherwise of b [batch, k, n]. It gives nothing if the
// copy engine cannot read x in the memory of its base.
std::optional<MappedFactor> mapped_factor(const Ir& ir, Id x, std::size_t which,
                                          const Extents& shape);

// A product, with every extent at its bound.
struct Workload {
  std::int64_t batch;
  std::int64_t m;
  std::int64_t k;
  std::int64_t n;
  std::int64_t part_length;
  wgmma::Layout a;
  wgmma::Layout b;

  // Of the epilogue.
  int cost = 0;           // In instructions for each element, roughly.
  int bytes = 0;          // That it loads for each element.
  bool wide = false;      // Whether it stores elements of more than 16 bits.
  std::int64_t band = 0;  // If it combines each column of each band of so many rows.
  std::int64_t run = 1;   // An element may read any sum of its aligned run of so many columns.

  std::int64_t parts() const { return ceiling(k, part_length); }
};

// These give the choice with the least estimated time. The second ignores `part_length`.
wgmma::Tiling wgmma_tiling(const Target& target, const Workload& workload);
std::int64_t wgmma_part_length(const Target& target, Workload workload);

std::int64_t wgmma_blocks(const Target& target, const Workload& workload,
                          const wgmma::Tiling& tiling);

}  // namespace outlive::detail::codegen
