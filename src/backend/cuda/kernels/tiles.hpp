#pragma once

// The argument of kernels that use tiles.cuh. Built by the host compiler and by NVRTC.

#include "backend/kernels/walk.hpp"
#include "math/convert.hpp"

namespace outlive::detail::cuda {

// A copy whose two views have different innermost axes, as the transpose of one matrix. Each side
// of that matrix is a nest of axes, so that short axes fill a tile together.
struct Tiles {
  static constexpr int threads = 256;  // Also the longest side of a tile.
  static constexpr int max_bytes = 16384;

  // How many items of `size` bytes a tile holds.
  static constexpr OUTLIVE_MATH int capacity(int size) { return max_bytes / (size < 4 ? 4 : size); }

  int size = 0;          // Of an element: a power of two up to 16.
  Walk written{};        // Starts with the output's innermost axes, and has its address.
  Walk read{};           // The same for the input.
  int written_bits = 0;  // The sides of a tile, as powers of two.
  int read_bits = 0;
  long long along_written = 0;  // These two count tiles.
  long long count = 0;

  // An item is one element or, since two bytes at a time cannot keep memory busy, a square of four
  // such elements. Then these are the strides inside it: the input's, and the output's.
  bool in_squares = false;
  long long second_row = 0;
  long long second_column = 0;
};

}  // namespace outlive::detail::cuda
