// Divides a scan into spans, and launches the kernels of kernels/scan.cuh.

#include <bit>

#include "codegen/ir/ir.hpp"
#include "codegen/strided/row_kernels.hpp"

namespace outlive::detail::codegen {
namespace rows {
namespace {

// How a kernel divides a scan. A strand is what one of its threads or blocks goes along.
struct ScanLayout {
  Kernel kernel;
  std::int64_t strands;
  bool strand_is_block;
  int chunk_levels;         // A span has at least 2^chunk_levels elements.
  std::int64_t short_line;  // Up to this length, the further launches of several spans do not pay.
  std::int64_t enough;      // So many strands fill the device, and need no spans.
  std::int64_t plenty;      // Fewer are cut into about so many spans in all.
};

int levels_for(std::int64_t count) {
  return std::countr_zero<std::uint64_t>(power_of_two_from(count));
}

ScanLayout scan_layout(bool gpu, const ScanTask& task, const std::string& types) {
  if (gpu && task.inner == 1) {
    return {.kernel = {"gpu_scan", text("scan_rows<{}>", types)},
            .strands = ceiling(task.outer, tile_size >> task.width_levels),
            .strand_is_block = true,
            .chunk_levels = tile_levels,
            .short_line = std::int64_t{4} * tile_size,
            .enough = 512,
            .plenty = 4096};
  }
  // The CPU's vectors lie along a row if there is one column, and otherwise across the columns.
  const bool along = task.inner == 1;
  const int lanes = gpu || along ? 1 : 16;
  const int chunk_levels = along ? 6 : 4;
  return {
      .kernel = {"scan", text("scan_columns<{}, {}, {}, {}>", types, lanes, chunk_levels, along)},
      .strands = task.outer * ceiling(task.inner, lanes),
      .strand_is_block = !gpu,
      .chunk_levels = chunk_levels,
      .short_line = gpu ? 64 : 1 << 17,
      .enough = gpu ? 1 << 15 : 8,
      .plenty = gpu ? 1 << 18 : 64};
}

void scan_in_spans(Launcher& launcher, Combiner combiner, const View& from, const View& to) {
  const bool gpu = on_gpu(launcher);
  ScanTask task{from.shape()[0], from.shape()[1], from.shape()[2], 1, 0, 0};
  task.width_levels = std::min(levels_for(task.length), tile_levels);
  const std::string_view operation = combiner_type(combiner);
  const ScanLayout layout =
      scan_layout(gpu, task, text("{}, {}", element_type(from.dtype()), operation));

  const bool whole = task.length <= layout.short_line || layout.strands >= layout.enough;
  const std::int64_t spans =
      whole ? 1 : std::min<std::int64_t>(layout.plenty / layout.strands, most_spans);
  task.span_levels = std::max(levels_for(ceiling(task.length, spans)), layout.chunk_levels);
  task.spans = ceiling(task.length, std::int64_t{1} << task.span_levels);
  const auto grid = [&](std::int64_t each) {
    return layout.strand_is_block ? block_for_each(launcher, layout.strands * each)
                                  : thread_for_each(layout.strands * each);
  };

  View totals;
  if (task.spans > 1) {
    const DType wide = size_of(from.dtype()) == 2 ? DType::f32 : from.dtype();
    const std::int64_t lines = task.outer * task.inner;
    totals = launcher.allocate(wide, {lines, task.spans - 1});
    launch(launcher, layout.kernel, grid(task.spans - 1), bytes_of(task),
           {reading(from), {}, writing(totals)});
    if (task.spans > 2) {
      const Kernel build{
          gpu ? "gpu_scan" : "scan",
          text("build_tree{}<{}, {}>", gpu ? "" : "_alone", element_type(wide), operation)};
      const std::int64_t threads = gpu ? 32 * ceiling(task.spans, 128) : 1;
      launch(launcher, build, {lines, threads}, bytes_of(task), {updating(totals)});
    }
  }
  launch(launcher, layout.kernel, grid(task.spans), bytes_of(task),
         {reading(from), writing(to), reading(totals)});
}

}  // namespace
}  // namespace rows

void scan(Launcher& launcher, Combiner combiner, const View& from, const View& to) {
  if (from.size() > 0) rows::scan_in_spans(launcher, combiner, from, to);
}

}  // namespace outlive::detail::codegen
