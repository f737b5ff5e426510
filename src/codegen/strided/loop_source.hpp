#pragma once

// The source of a strided kernel: its functions and its streams, for the loops of
// cpu_loops.cuh, gpu_loops.cuh and gpu_tiles.cuh in kernels/. It depends on kinds and dtypes alone.

#include "codegen/strided/loops.hpp"

namespace outlive::detail::codegen {

// Whether a result is stored. One that is not has no slot and no pointer.
inline bool is_stored(const View& result) { return result.size() > 0; }

// How many elements of each of these a GPU's thread stores at once.
int stored_lanes_for(std::span<const View> results);

// All of a kernel but what depends on the backend.
struct LoopCode {
  jit::Source source(Backend backend, bool cuda_functions) const;

  // For a GPU. `form` defines the macros of kernels/gpu_tiles.cuh.
  jit::Source tiled_source(const std::string& form, bool cuda_functions) const;

  std::string name;
  std::string definitions;  // The members of the struct `F`.
  std::string parameters;   // After the task.
  std::string call;
  std::size_t slots = 0;

  // On a GPU: how many neighbours a thread loads at once, and how many it stores at once.
  int lanes = 0;
  int stored_lanes = 0;

  // Of a reduction: how many numbers make a state, and how many `finish` returns.
  std::size_t state_numbers = 0;
  std::size_t finished_numbers = 0;

  // Of a reduction too: the size of a state at most, and whether `term` reads each operand.
  std::int64_t state_bytes = 0;
  std::vector<bool> term_reads{};
};

// Slots and pointers are in the order of the operands and results, or of the members of `arrays`.
// A reduction has two more pointers, to what the launch before has left and for the next launch.
LoopCode map_code(const Map& what, std::span<const LoopOperand> operands,
                  std::span<const View> results);
LoopCode reduction_code(const Reduction& what, const ReductionArrays& arrays);

// Appends the kinds and dtypes of some operands or results to the name of a kernel.
void append_signature(std::string& name, std::span<const LoopOperand> operands);
void append_signature(std::string& name, std::span<const View> results);

}  // namespace outlive::detail::codegen
