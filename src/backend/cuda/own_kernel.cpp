#include "backend/cuda/own_kernel.hpp"

#include "backend/cuda/stream.hpp"
#include "toolchain/compiler.hpp"

namespace outlive::detail::cuda {
namespace {

constexpr std::int64_t blocks_per_multiprocessor = 32;

std::string build(const Boot& boot, const jit::Source& source) {
  const std::atomic<bool> never_abandon{false};
  return Recipe(describe_device(boot.ordinal), source)
      .build(DiskCache(boot.cache_directory.data()), never_abandon);
}

}  // namespace

OwnKernel::OwnKernel(const Boot& boot, const jit::Source& source)
    : kernel_(build(boot, source)),
      multiprocessors_(attribute(boot.ordinal, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)) {}

OwnKernel::Geometry OwnKernel::for_tasks(std::int64_t tasks) const {
  const std::int64_t blocks =
      std::min((tasks + threads - 1) / threads, blocks_per_multiprocessor * multiprocessors_);
  return {.grid = {static_cast<std::uint32_t>(blocks), 1, 1}};
}

void OwnKernel::launch_packed(const Call& call, const Geometry& geometry,
                              std::span<const std::byte> argument) {
  kernel_.launch(stream_of(call).handle(), geometry.grid, geometry.block, geometry.shared_bytes,
                 argument);
}

OwnKernel& OwnKernels::get(const Call& call, const std::string& name) {
  if (const auto found = built_.find(name); found != built_.end()) return found->second;
  call.before_blocking();
  return built_.try_emplace(name, boot_, own_source(file_, name)).first->second;
}

}  // namespace outlive::detail::cuda
