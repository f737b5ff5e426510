// Memory, and our own kernels.

#include "backend/cuda/solver/routines.hpp"

#include "backend/cuda/kernels/solver.hpp"
#include "core/format.hpp"

namespace outlive::detail::linalg {
namespace {

jit::Source tasks_source(const std::string& tasks) {
  return own_source("solver_tasks.cuh", "run_tasks<" + tasks + ">");
}

}  // namespace

CudaTools::CudaTools(const Boot& boot)
    : cublas(boot.lanes),
      status(boot),
      transfers(boot, "solver_transfer.cuh"),
      check_diagonal(boot, tasks_source("CheckDiagonal")),
      store_pivots(boot, tasks_source("StorePivots")),
      follow_pivots(boot, tasks_source("FollowPivots")),
      list_members(boot, tasks_source("ListMembers")) {}

cuda::OwnKernel& CudaTools::transfer(const Call& call, DType dtype) {
  return transfers.get(call, text("transfer_matrices<Number<{}, {}>>",
                                  real_of(dtype) == DType::f32 ? "float" : "double",
                                  complex_dtypes.contains(dtype) ? 2 : 1));
}

CudaRoutines::CudaRoutines(CudaTools& tools, cuda::CusolverHandle& handle, const Call& call,
                           Opcode opcode)
    : tools_(tools),
      call_(call),
      stream_(cuda::stream_of(call)),
      command_(row(opcode).name),
      handle_(handle.on(stream_)),
      options_(handle.options()),
      jacobi_options_(handle.jacobi_options()) {}

View CudaRoutines::allocate(DType dtype, const Shape& shape) {
  return memory_.emplace_back(call_, dtype, shape).view;
}

int* CudaRoutines::zeroed_words(std::int64_t count) {
  int* words = at(allocate(DType::i32, {count}));
  cuda::check(cuda::driver().cuMemsetD32Async(cuda::device_pointer(words), 0,
                                              static_cast<std::size_t>(count), stream_.handle()),
              "fill");
  return words;
}

void CudaRoutines::check(const int* words, std::int64_t count, const Diagnosis& diagnosis) {
  tools_.status.check(call_, view_at(words, DType::i32, {count}), diagnosis);
}

void CudaRoutines::run(const Transfer& transfer) {
  cuda::OwnKernel& kernel = tools_.transfer(call_, static_cast<DType>(transfer.type));
  if (!transfer.tiled()) {
    return kernel.launch(call_, transfer.members * transfer.rows * transfer.columns, transfer);
  }
  const auto tiles = [](int extent) { return round_up(extent, Transfer::tile) / Transfer::tile; };
  const auto capped = [](std::int64_t count) {
    return static_cast<std::uint32_t>(std::min(count, most_members));
  };
  const cuda::OwnKernel::Geometry geometry{
      .grid = {static_cast<std::uint32_t>(tiles(transfer.rows)), capped(tiles(transfer.columns)),
               capped(transfer.members)},
      .block = {Transfer::threads_per_tile, 1, 1}};
  kernel.launch(call_, geometry, transfer);
}

View CudaRoutines::addresses_of(const View& batch) {
  View addresses = allocate(DType::u64, {members(batch)});
  launch(tools_.list_members,
         cuda::ListMembers{members(batch), address(batch, 0),
                           batch.strides()[0] * element_size(batch.dtype()), at(addresses)});
  return addresses;
}

CudaRoutines::Workspace CudaRoutines::workspace_by(
    DType dtype, const std::function<cusolverStatus_t(int* size)>& query) {
  int size = 0;
  const cusolverStatus_t status = query(&size);
  cuda::check_query(size < 0 ? CUSOLVER_STATUS_INVALID_VALUE : status, command_);
  // Without a workspace, getrf does not pivot.
  return {at(allocate(dtype, {std::max(size, 1)})), size};
}

}  // namespace outlive::detail::linalg
