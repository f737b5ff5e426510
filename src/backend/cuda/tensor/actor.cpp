#include "backend/cuda/cublas.hpp"
#include "backend/cuda/kernels/tensor.hpp"
#include "backend/cuda/memory.hpp"
#include "backend/cuda/tensor/executor.hpp"
#include "backend/cuda/tensor/teams.hpp"
#include "backend/cuda/tiles.hpp"
#include "backend/tensor/loops.hpp"
#include "backend/walk.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

using tensors::Fold;
using tensors::Map;

int size_of_element(const View& view) { return static_cast<int>(element_size(view.dtype())); }
int run_width(const View& view) { return tensor_run_bytes / size_of_element(view); }

std::optional<Tiles> tiles_between(const View& from, const View& to) {
  return plan_tiles(plan_walk(from, to), size_of_element(to));
}

struct Resources {
  explicit Resources(const Boot& boot)
      : memory(boot), kernels(boot, "tensor.cuh"), handle(boot.lanes) {}

  MemoryActor memory;
  OwnKernels kernels;  // At most seven for each dtype, so none is ever dropped.
  CublasHandle handle;
};

class Executor final : public TensorExecutor {
 public:
  Executor(Resources& resources, const Call& call, TensorPass pass)
      : TensorExecutor(call, pass), resources_(resources) {}

 private:
  void convert(const View& from, const View& to) override {
    if (issuing()) resources_.memory.run(Cast{from, to}, call());
  }

  void map(Map map) override {
    if (map.terms.size() == 1) {
      const Map::Term& term = map.terms.front();
      if (tensors::is_one(term.factor)) return copy(term.view, map.to);
      if (const auto tiles = tiles_between(term.view, map.to)) {
        OwnKernel& kernel = kernel_named(text("scale_tiles<{}>", map.to.dtype()));
        if (!issuing()) return;
        return kernel.launch(call(), geometry_of(*tiles),
                             ScaledTiles{*tiles, tensors::factor_of(term.factor)});
      }
    }
    OwnKernel& kernel = kernel_named(text("map<{}>", map.to.dtype()));
    if (!issuing()) return;
    std::vector<std::shared_ptr<void>> stand_ins;
    stand_ins.reserve(map.terms.size());
    for (Map::Term& term : map.terms) stand_ins.push_back(store_like(map.to, term.view));
    const tensors::MapLoops loops = tensors::loops_of(map, run_width(map.to));
    kernel.launch(call(), loops.nest.count, loops);
  }

  void fold(Fold fold) override {
    OwnKernel& kernel = kernel_for(fold);
    const View& from = fold.inputs.front();
    const auto stand_in = fold.inputs.size() > 1 ? store_like(from, fold.inputs.back()) : nullptr;
    const Teams teams(tensors::loops_of(fold, run_width(from)), kernel.multiprocessors());
    if (teams.parts == 1) return launch(kernel, fold, teams, 0);

    // Each part writes its own output, and those lie along an axis that was reduced.
    const DType wide = accumulator_of(from.dtype());
    Shape shape = fold.to.shape();
    Shape strides = row_major_strides(shape);
    const auto axis = std::ranges::mismatch(shape, from.shape()).in1 - shape.begin();
    shape[axis] = teams.parts;
    strides[axis] = fold.to.size();
    const auto memory = allocate(checked_bytes(wide, shape));
    const View parts = tensors::restrided(view_at(memory.get(), wide, {}), shape, strides);
    launch(kernel, {fold.inputs, parts.slice(axis, 0, 1), fold.operation}, teams,
           strides[axis] * element_size(wide));

    fold.inputs = {parts};
    Teams last(tensors::loops_of(fold, run_width(parts)), kernel.multiprocessors());
    last.parts = 1;
    launch(kernel_for(fold), fold, last, 0);
  }

  void multiply(const blas::Gemm& product, const tensors::Step& /*step*/) override {
    if (issuing()) cuda::multiply(resources_.handle, resources_.memory, product, call());
  }

  void copy(const View& from, const View& to) {
    if (issuing()) resources_.memory.run(Copy{from, to}, call());
  }

  // Points `view` at a copy with its axes in the order of `model`'s, if reading it in that order
  // would scatter each warp's loads. Returns the copy's memory.
  std::shared_ptr<void> store_like(const View& model, View& view) {
    const View distinct = tensors::without_repeats(view);
    Shape strides = view.strides();
    std::int64_t count = 1;
    for (const std::int64_t axis : tensors::innermost_first(model)) {
      if (strides[axis] != 0) strides[axis] = std::exchange(count, count * view.shape()[axis]);
    }
    if (!tiles_between(distinct, tensors::restrided(view, distinct.shape(), strides))) return {};
    auto memory = allocate(count * element_size(view.dtype()));
    view = tensors::restrided(view_at(memory.get(), view.dtype(), {}), view.shape(), strides);
    copy(distinct, tensors::without_repeats(view));
    return memory;
  }

  OwnKernel& kernel_named(const std::string& name) { return resources_.kernels.get(call(), name); }

  OwnKernel& kernel_for(const Fold& fold) {
    constexpr std::array names{"add", "multiply", "max", "min"};
    return kernel_named(text("fold<{}, Operation::{}, {}>", fold.inputs.front().dtype(),
                             names[static_cast<std::size_t>(fold.operation)], fold.inputs.size()));
  }

  void launch(OwnKernel& kernel, const Fold& fold, const Teams& teams, std::int64_t part_stride) {
    if (!issuing()) return;
    const OwnKernel::Geometry geometry{.grid = {static_cast<std::uint32_t>(teams.blocks),
                                                static_cast<std::uint32_t>(teams.parts), 1}};
    kernel.launch(call(), geometry,
                  TeamFold{tensors::loops_of(fold, run_width(fold.inputs.front())),
                           math_type(fold.to.dtype()), teams.size, part_stride});
  }

  Resources& resources_;
};

class TensorActor final : public Serves<TensorActor, tensor::Einsum, tensor::Permute,
                                        tensor::Reduce, tensor::Elementwise> {
 public:
  explicit TensorActor(const Boot& boot) : resources_(boot) {}

  void run(const tensor::Einsum& command, const Call& call) {
    run_both_passes<Executor>(resources_, call, command, *plans_.get(command, call));
  }

  void run(const auto& command, const Call& call) {
    run_both_passes<Executor>(resources_, call, command);
  }

 private:
  Resources resources_;
  tensors::Plans plans_{tensors::Products::of_matrices};
};

}  // namespace

std::unique_ptr<LibraryActor> start_tensor(const Boot& boot) {
  return std::make_unique<TensorActor>(boot);
}

}  // namespace outlive::detail::cuda
