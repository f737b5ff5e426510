#include "backend/cuda/runner.hpp"

#include "backend/cuda/staging.hpp"
#include "backend/cuda/tiles.hpp"
#include "backend/keeper.hpp"
#include "backend/strided_arguments.hpp"
#include "backend/walk.hpp"

namespace outlive::detail::cuda {

class CudaRunner::Launcher final : public codegen::Launcher {
 public:
  explicit Launcher(CudaRunner& runner) : runner_(runner) {}

  Backend backend() const override { return Backend::cuda; }
  bool uses_cuda_functions() const override { return true; }
  bool tiles(std::int64_t elements) const override { return runner_.tiles(elements); }
  View allocate(DType dtype, const Shape& shape) override { return runner_.allocate(dtype, shape); }

  void launch(const codegen::StridedKernel& kernel, const codegen::StridedLaunch& launch) override {
    RunnerTools& tools = runner_.tools_;
    auto found = tools.kernels.find(kernel.name);
    if (found == tools.kernels.end()) {
      runner_.call().before_blocking();
      found = tools.kernels.try_emplace(kernel.name, tools.boot, kernel.source(backend())).first;
    }
    if (!runner_.issuing()) return;
    found->second.launch_packed(runner_.call(),
                                {.grid = {static_cast<std::uint32_t>(launch.blocks), 1, 1},
                                 .block = {static_cast<std::uint32_t>(launch.threads), 1, 1}},
                                packed_arguments(launch));
  }

 private:
  CudaRunner& runner_;
};

std::shared_ptr<void> CudaRunner::reserve(std::int64_t bytes) {
  if (issuing()) {
    const auto memory =
        std::make_shared<Temporary>(stream_of(call_).handle(), static_cast<std::size_t>(bytes));
    return {memory, memory->get()};
  }
  // Nothing is at these addresses. They are as distinct and as well aligned as the real ones, so
  // both passes choose the same kernels.
  constexpr std::int64_t granule = 256;
  const std::int64_t first = granule + pretended_bytes_;
  pretended_bytes_ += round_up(bytes, granule);
  return {std::shared_ptr<void>(), reinterpret_cast<void*>(first)};
}

// A smaller loop takes little longer than its launch, so it is not worth another compile.
bool CudaRunner::tiles(std::int64_t elements) const { return elements >= 1 << 20; }

void CudaRunner::convert(const View& from, const View& to) {
  if (issuing()) cuda::convert(tools_.memory, call_, from, to);
}

void CudaRunner::fill(const View& to, std::int64_t value) {
  if (issuing()) tools_.memory.run(Fill{to, value}, call_);
}

void CudaRunner::multiply(const blas::Gemm& product) {
  if (!tools_.cublas) {
    call_.before_blocking();
    outside_capture([&] { tools_.cublas.emplace(tools_.boot.lanes); });
  }
  if (issuing()) cuda::multiply(*tools_.cublas, tools_.memory, product, call_);
}

void CudaRunner::run(const codegen::Map& what, std::span<const codegen::LoopOperand> operands,
                     std::span<const View> results) {
  Launcher launcher(*this);
  codegen::map(launcher, what, operands, results);
}

void CudaRunner::run(const codegen::Reduction& what, const codegen::ReductionArrays& arrays) {
  Launcher launcher(*this);
  codegen::reduce(launcher, what, arrays);
}

// A Copy transposes through shared memory, where a reduction would scatter the loads of each warp.
bool CudaRunner::is_worth_transposing(const View& from, const View& to) const {
  return plan_tiles(plan_walk(from, to), static_cast<int>(element_size(to.dtype()))).has_value();
}

}  // namespace outlive::detail::cuda
