#include "backend/cuda/runner.hpp"

#include "backend/cuda/staging.hpp"
#include "backend/cuda/tiles.hpp"
#include "backend/keeper.hpp"
#include "backend/strided_arguments.hpp"
#include "backend/walk.hpp"

namespace outlive::detail::cuda {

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
  codegen::map(*this, what, operands, results);
}

void CudaRunner::run(const codegen::Reduction& what, const codegen::ReductionArrays& arrays) {
  codegen::reduce(*this, what, arrays);
}

// A Copy transposes through shared memory, where a map would scatter the loads of each warp.
bool CudaRunner::is_worth_transposing(const View& from, const View& to) const {
  return plan_tiles(plan_walk(from, to), static_cast<int>(element_size(to.dtype()))).has_value();
}

void CudaRunner::launch(const codegen::StridedKernel& kernel,
                        const codegen::StridedLaunch& launch) {
  auto found = tools_.kernels.find(kernel.name);
  if (found == tools_.kernels.end()) {
    call_.before_blocking();
    found =
        tools_.kernels.try_emplace(kernel.name, tools_.boot, kernel.source(Backend::cuda)).first;
  }
  if (!issuing()) return;
  found->second.launch_packed(call_,
                              {.grid = {static_cast<std::uint32_t>(launch.blocks), 1, 1},
                               .block = {static_cast<std::uint32_t>(launch.threads), 1, 1}},
                              packed_arguments(launch));
}

}  // namespace outlive::detail::cuda
