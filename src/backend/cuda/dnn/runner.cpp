#include "backend/cuda/dnn/runner.hpp"

#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/dnn.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

using math::dnn::Sets;

constexpr std::int64_t threads = OwnKernel::threads;

std::int64_t pack_width(DType dtype) { return math::dnn::pack_bytes / element_size(dtype); }
std::int64_t share(std::int64_t count, std::int64_t parts) { return (count + parts - 1) / parts; }

// The least power of two from `count` up, or `limit`.
std::int64_t threads_for(std::int64_t count, std::int64_t limit) {
  return static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::min(count, limit))));
}

// How a fold's threads are dealt out. It depends on the shape alone, and so do the sums.
struct Teams {
  explicit Teams(const Sets& sets)
      : count(sets.outer * sets.groups),
        columns(threads_for(share(sets.columns, packs_per_thread), threads)) {
    const std::int64_t side_by_side = threads_for(sets.groups, share(32, columns));
    rows = threads_for(share(sets.rows, packs_per_thread),
                       std::min(threads / columns / side_by_side, block_depth_limit));
    const std::int64_t column_steps = share(sets.columns, columns);
    const std::int64_t row_steps = share(sets.rows, rows);
    const std::int64_t steps = column_steps * row_steps;
    const std::int64_t parts = std::max(share(steps, most_steps),
                                        std::min(enough_blocks / blocks(), steps / fewest_steps));
    row_parts = std::min({parts, row_steps, grid_limit});
    column_parts = std::min({share(parts, row_parts), column_steps, grid_limit});
  }

  // One team for each set, over its parts.
  Teams for_merging() const { return {count, threads_for(parts(), threads)}; }

  std::int64_t parts() const { return row_parts * column_parts; }
  std::int64_t per_block() const { return threads / columns / rows; }
  std::int64_t blocks() const { return share(count, per_block()); }

  OwnKernel::Geometry geometry() const {
    const auto narrow = [](auto... sizes) {
      return std::array{static_cast<std::uint32_t>(sizes)...};
    };
    return {narrow(blocks(), column_parts, row_parts), narrow(columns, per_block(), rows)};
  }

  static constexpr std::int64_t packs_per_thread = 4;
  static constexpr std::int64_t fewest_steps = 16;  // Below this, parts cost more than they save.
  static constexpr std::int64_t most_steps = 64;    // A longer running sum would lose digits.
  static constexpr std::int64_t enough_blocks = 2048;
  static constexpr std::int64_t block_depth_limit = 64;
  static constexpr std::int64_t grid_limit = 65535;

  std::int64_t count;
  std::int64_t columns;  // Threads of a team, along columns and along rows.
  std::int64_t rows = 1;
  std::int64_t column_parts = 1;
  std::int64_t row_parts = 1;

 private:
  Teams(std::int64_t teams, std::int64_t members) : count(teams), columns(members) {}
};

}  // namespace

View DnnRunner::allocate(DType dtype, const Shape& shape) {
  return dry_ ? view_at(nullptr, dtype, shape) : arrays_.emplace_back(call_, dtype, shape).view;
}

void DnnRunner::convert(const View& from, const View& to) {
  if (!dry_) cuda::convert(tools_.memory, call_, from, to);
}

void DnnRunner::fill(const View& to, std::int64_t value) {
  if (!dry_) tools_.memory.run(Fill{to, value}, call_);
}

void DnnRunner::multiply(const blas::Gemm& product) {
  if (!tools_.cublas) {
    call_.before_blocking();
    outside_capture([&] { tools_.cublas.emplace(tools_.boot.lanes); });
  }
  if (!dry_) cuda::multiply(*tools_.cublas, tools_.memory, product, call_);
}

void DnnRunner::map(const neural::Map& pass, DType dtype, std::int64_t count,
                    std::int64_t granule) {
  if (count == 0) return;
  const std::int64_t width = pack_width(dtype);
  const std::int64_t packs = granule % width == 0 ? count / width : 0;
  const std::int64_t tasks = count - packs * (width - 1);
  const auto launch = [&]<class Pass>(const Pass& own) {
    OwnKernel& kernel =
        tools_.kernels.get(call_, text("map<{}, {}<{}>>", Pass::name, dtype, width));
    if (!dry_) kernel.launch(call_, tasks, DnnMap<Pass>{own, packs, tasks});
  };
  std::visit(launch, pass);
}

void DnnRunner::fold(const neural::Fold& pass, DType dtype, const Sets& sets,
                     std::int64_t granule) {
  Sets packed = sets;
  math::Signed& lanes = sets.columns > 1 ? packed.columns : packed.groups;
  const std::int64_t width = (lanes | granule) % pack_width(dtype) == 0 ? pack_width(dtype) : 1;
  const bool across = sets.columns == 1 && width > 1;
  lanes /= width;
  const Teams teams(packed);
  const auto launch = [&]<class Pass>(const Pass& own) {
    OwnKernel& kernel =
        tools_.kernels.get(call_, text("fold<{}, {}<{}>, {}>", Pass::name, dtype, width, across));
    if (dry_) return;
    DnnFold<Pass> argument{own, packed};
    if (teams.parts() == 1 || !math::dnn::needs_terms(own)) {
      return kernel.launch(call_, teams.geometry(), argument);
    }
    const auto room = [&](std::int64_t each, std::size_t size_in_float) {
      return address(allocate(accumulator_of(dtype),
                              {sets.outer * sets.groups, each, size_in_float / sizeof(float)}));
    };
    argument.parts = teams.parts();
    argument.states = room(teams.parts(), sizeof(typename Pass::template State<float>));
    argument.summaries = room(1, sizeof(typename Pass::template Summary<float>));
    for (const DnnStage stage : {DnnStage::parts, DnnStage::merge, DnnStage::apply}) {
      if (stage == DnnStage::apply && !math::dnn::applies<Pass>) break;
      argument.stage = stage;
      kernel.launch(call_, (stage == DnnStage::merge ? teams.for_merging() : teams).geometry(),
                    argument);
    }
  };
  std::visit(launch, pass);
}

void DnnRunner::run(Opcode opcode, const CudnnCall& graph) {
  const CudnnGraph& plan = tools_.plans.get(call_, graph.key);
  if (plan.refusal()) {
    raise(ErrorKind::unsupported, "{}: cuDNN has no repeatable engine for these operands: {}",
          row(opcode).name, *plan.refusal());
  }
  if (!dry_) tools_.plans.run(call_, row(opcode).name, plan, graph.addresses);
}

}  // namespace outlive::detail::cuda
