#pragma once

// What the kernels of strided/rows.hpp are told at a launch. The host includes this file too.

namespace outlive::generated::rows {

using Count = long long;

// A block works on one tile at a time. On a GPU it has 256 threads, with 16 elements each.
constexpr int tile_levels = 12;
constexpr int tile_size = 1 << tile_levels;
constexpr int tile_threads = 256;
constexpr int thread_items = tile_size / tile_threads;

// A line of `length` elements is cut into spans of 2^span_levels, which are scanned side by side.
struct ScanTask {
  Count outer;
  Count length;
  Count inner;
  Count spans;
  int span_levels;
  int width_levels;  // Each row takes 2^width_levels places of a tile.
};

constexpr int most_spans = 4096;

// How the bits of an element become an unsigned key that rises in the wanted order.
struct Order {
  unsigned long long infinity;  // Its bits in a float, and 0 for other dtypes.
  unsigned long long flipped;   // The bits of the key that are inverted.
};

constexpr int digit_bits = 8;
constexpr int digit_values = 1 << digit_bits;

struct SortTask {
  Order order;
  Count rows;
  Count length;
  Count count;  // The length of a row that is written.
  Count tiles;  // Of one row.
  int bits;     // Only so many low bits of two keys can differ.
  int shift;    // Of the digit that this pass sorts by.
  int rows_in_tile;
  int kept;  // How many elements of each tile are selected.
};

struct SearchTask {
  Order order;
  Count length;
  Count queries;
  Count after_equals;
};

struct MaskTask {
  Count size;
  Count capacity;  // Of the result.
  Count element_bytes;
};

// Turns a row-major number into an offset, in elements.
struct Spacing {
  Count rank;
  Count extents[8];
  Count strides[8];
};

// An index names one of `extent` slices, each of which has `width` elements.
struct ScatterTask {
  Count count;
  Count extent;
  Count width;
  Count per_block;
  Count update_stride;
  Spacing slices;
  Spacing in_slice;
  Spacing in_update;
};

}  // namespace outlive::generated::rows
