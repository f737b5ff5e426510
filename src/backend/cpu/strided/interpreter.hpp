#pragma once

// The maps and reductions of codegen/strided/loops.hpp on a worker's views, with the same bits and
// with no compiler. The element functions are recorded on vectors, and interpreted in chunks.
//
// Unlike a compiled loop, these take only a Table that is contiguous, and throw if an index into it
// is out of range.

#include "codegen/strided/loops.hpp"

namespace outlive::detail::cpu {

void interpret(const codegen::Map& what, std::span<const codegen::LoopOperand> operands,
               std::span<const View> results);

void interpret(const codegen::Reduction& what, const codegen::ReductionArrays& arrays);

}  // namespace outlive::detail::cpu
