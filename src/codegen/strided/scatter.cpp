// The CPU makes the updates of a scatter in turn. A GPU makes them all at once where their order
// does not matter. Otherwise the indices are sorted, so that each element finds its own updates.

#include <bit>

#include "codegen/ir/ir.hpp"
#include "codegen/strided/row_kernels.hpp"

namespace outlive::detail::codegen {
namespace rows {
namespace {

// The axes of a view from `first` up to `last`, merged where they can be. Strides count `parts` to
// an element, and `own_axis` adds a last axis that goes over those parts.
Spacing spacing_of(const View& view, std::size_t first, std::size_t last, Count parts,
                   bool own_axis) {
  Spacing axes{};
  const auto add = [&](Count extent, Count stride) {
    if (extent == 1) return;
    if (axes.rank > 0 && axes.strides[axes.rank - 1] == extent * stride) {
      extent *= axes.extents[--axes.rank];
    }
    axes.extents[axes.rank] = extent;
    axes.strides[axes.rank++] = stride;
  };
  for (; first < last; ++first) add(view.shape()[first], view.strides()[first] * parts);
  if (own_axis) add(parts, 1);
  return axes;
}

bool has_atomic(Combiner combiner, DType dtype) {
  return combiner != Combiner::multiply && !is_float(dtype) && size_of(dtype) >= 4;
}

View update_slices(Launcher& launcher, const Scattering& how, const View& into, const View& indices,
                   const View& updates) {
  DType dtype = into.dtype();
  Count parts = 1;
  if (how.combiner == Combiner::add && (dtype == DType::complex64 || dtype == DType::complex128)) {
    dtype = dtype == DType::complex64 ? DType::f32 : DType::f64;
    parts = 2;
  }
  ScatterTask task{.count = indices.size(),
                   .extent = count_of(into.shape(), 0, how.axes),
                   .width = count_of(into.shape(), how.axes) * parts,
                   .per_block = 0,
                   .update_stride = updates.strides()[0] * parts,
                   .slices = spacing_of(into, 0, how.axes, parts, false),
                   .in_slice = spacing_of(into, how.axes, into.rank(), parts, true),
                   .in_update = spacing_of(updates, 1, updates.rank(), parts, true)};
  const std::string types =
      how.combiner ? text("<{}, {}>", element_type(dtype), combiner_type(*how.combiner))
                   : text("<{}, own::combine::replace>", word_type(dtype));
  View status = launcher.allocate(DType::i64, {1});
  const bool gpu = on_gpu(launcher);

  // A 16-bit float is rounded once, after all its updates.
  if (!gpu && (!how.combiner || size_of(dtype) != 2)) {
    task.per_block = std::max<Count>(256, ceiling(task.width, 16));
    launch(launcher, {"scatter", "scatter_in_turn" + types},
           block_for_each(launcher, ceiling(task.width, task.per_block)), bytes_of(task),
           {updating(into), reading(indices), reading(updates), writing(status)});
    return status;
  }

  const std::int64_t total = task.count * task.width;
  if (gpu && (how.combiner ? has_atomic(*how.combiner, dtype)
                           : how.distinct || task.count == 1 || task.update_stride == 0)) {
    task.per_block = tile_threads * std::clamp<Count>(total / tile_threads / 2048, 1, 256);
    launch(launcher, {"gpu_scatter", "clear_status"}, {1, 32}, bytes_of(task), {writing(status)});
    launch(launcher, {"gpu_scatter", "scatter_at_once" + types},
           block_for_each(launcher, ceiling(total, task.per_block)), bytes_of(task),
           {updating(into), reading(indices), reading(updates), updating(status)});
    return status;
  }

  const View slices = launcher.allocate(DType::u64, {1, task.count});
  const View sorted = launcher.allocate(DType::u64, slices.shape());
  const View positions = launcher.allocate(DType::i64, slices.shape());
  launch(launcher, {"scatter", "find_slices"}, thread_for_each(task.count), bytes_of(task),
         {reading(indices), writing(slices)});
  sort_low_bits(launcher, static_cast<int>(std::bit_width<std::uint64_t>(task.extent)), slices,
                sorted, positions);
  launch(launcher, {"scatter", "scatter_sorted" + types}, thread_for_each(total), bytes_of(task),
         {updating(into), reading(indices), reading(updates), writing(status), reading(sorted),
          reading(positions)});
  return status;
}

}  // namespace
}  // namespace rows

View scatter(Launcher& launcher, const Scattering& how, const View& into, const View& indices,
             const View& updates) {
  return rows::update_slices(launcher, how, into, indices, updates);
}

}  // namespace outlive::detail::codegen
