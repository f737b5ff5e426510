#include "codegen/ir/ir.hpp"
#include "codegen/strided/row_kernels.hpp"

namespace outlive::detail::codegen {

View count_true(Launcher& launcher, const View& mask) {
  const bool gpu = rows::on_gpu(launcher);
  const std::int64_t tiles = ceiling(mask.size(), rows::tile_size);
  const View counts = launcher.allocate(DType::i64, {1, tiles, 1});
  const rows::MaskTask task{mask.size(), 0, 0};
  rows::launch(launcher, {gpu ? "gpu_mask" : "cpu_mask", "count_true"},
               gpu ? rows::thread_for_each(32 * tiles) : rows::block_for_each(launcher, tiles),
               rows::bytes_of(task), {rows::reading(mask), rows::writing(counts)});
  if (tiles == 1) return counts.view({1});
  const View sums = launcher.allocate(DType::i64, counts.shape());
  scan(launcher, Combiner::add, counts, sums);
  return sums.view({tiles});
}

void compress(Launcher& launcher, const View& mask, const View& counts, const View& from,
              const View& to) {
  if (to.size() == 0) return;
  const rows::MaskTask task{mask.size(), to.size(), static_cast<rows::Count>(size_of(to.dtype()))};
  rows::launch(
      launcher, {rows::on_gpu(launcher) ? "gpu_mask" : "cpu_mask", "compress"},
      rows::block_for_each(launcher, counts.size()), rows::bytes_of(task),
      {rows::reading(mask), rows::reading(counts), rows::reading(from), rows::writing(to)});
}

}  // namespace outlive::detail::codegen
