#pragma once

// What the files that implement rows.hpp share.

#include <initializer_list>
#include <string_view>

#include "codegen/kernels/row_tasks.cuh"
#include "codegen/strided/rows.hpp"

namespace outlive::detail::codegen::rows {

using generated::rows::Count;
using generated::rows::digit_bits;
using generated::rows::digit_values;
using generated::rows::MaskTask;
using generated::rows::most_spans;
using generated::rows::Order;
using generated::rows::ScanTask;
using generated::rows::ScatterTask;
using generated::rows::SearchTask;
using generated::rows::SortTask;
using generated::rows::Spacing;
using generated::rows::tile_levels;
using generated::rows::tile_size;
using generated::rows::tile_threads;

using Pointer = StridedLaunch::Pointer;

inline Pointer reading(View view) { return {std::move(view), true, false}; }
inline Pointer writing(View view) { return {std::move(view), false, true}; }
inline Pointer updating(View view) { return {std::move(view), true, true}; }

// A function of `file`.cuh in codegen/kernels, with its template arguments.
struct Kernel {
  std::string_view file;
  std::string function;
};

struct Grid {
  std::int64_t blocks;
  std::int64_t threads;
};

inline bool on_gpu(const Launcher& launcher) { return launcher.backend() != Backend::cpu; }

// For a kernel whose blocks each take a tile, and for one whose threads each take an element.
Grid block_for_each(const Launcher& launcher, std::int64_t tiles);
Grid thread_for_each(std::int64_t elements);

void launch(Launcher& launcher, const Kernel& kernel, Grid grid, std::span<const std::byte> task,
            std::initializer_list<Pointer> pointers);

template <class Task>
std::span<const std::byte> bytes_of(const Task& task) {
  static_assert(std::has_unique_object_representations_v<Task> && sizeof(Task) % 8 == 0);
  return std::as_bytes(std::span(&task, 1));
}

// The names that kernels have for a dtype, for the unsigned integer of its size, and for a
// combiner.
std::string_view element_type(DType dtype);
std::string_view word_type(DType dtype);
std::string_view combiner_type(Combiner combiner);

// As `sort` in rising order, of unsigned integers below 2^bits.
void sort_low_bits(Launcher& launcher, int bits, const View& from, const View& values,
                   const View& positions);

}  // namespace outlive::detail::codegen::rows
