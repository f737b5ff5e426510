#pragma once

// The shape of the loops of kernels/product/mma.cuh, for one product.

#include "codegen/emit/product/problem.hpp"

namespace outlive::detail::codegen {

// How a factor gets into shared memory.
struct MmaFeed {
  Reading reading;
  bool copied;  // Otherwise it passes through registers.
};

struct MmaLayout {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t down;  // The warps of a team that multiply.
  std::int64_t across;
  std::int64_t threads;  // Of a team.
  std::int64_t teams = 1;
  std::int64_t step = 0;   // The terms of a stage.
  std::int64_t ahead = 0;  // The stages that are fetched in advance.

  // These follow from the others.
  Extent turns{};          // The stages of each team.
  std::int64_t chain = 0;  // The stages after which a chain ends, if a team has several.
  std::int64_t shared_bytes = 0;
  std::int64_t resident = 0;  // As for a Function.
};

MmaLayout mma_layout(const Target& target, const Problem& problem,
                     const std::array<MmaFeed, 2>& feeds);

}  // namespace outlive::detail::codegen
