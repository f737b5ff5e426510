#include "backend/cuda/own_kernel.hpp"

#include "toolchain/compiler.hpp"

namespace outlive::detail::cuda {
namespace {

constexpr std::uint32_t threads = 256;
constexpr std::int64_t blocks_per_multiprocessor = 32;

std::string build(const Boot& boot, const jit::Source& source) {
  const std::atomic<bool> never_abandon{false};
  return Recipe(describe_device(boot.ordinal), source)
      .build(DiskCache(boot.cache_directory.data()), never_abandon);
}

}  // namespace

OwnKernel::OwnKernel(const Boot& boot, const jit::Source& source)
    : kernel_(build(boot, source)),
      max_blocks_(blocks_per_multiprocessor *
                  attribute(boot.ordinal, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)) {}

void OwnKernel::launch_packed(CUstream stream, std::int64_t tasks,
                              std::span<const std::byte> argument) {
  if (tasks == 0) return;
  const auto blocks = static_cast<std::uint32_t>(
      std::min<std::int64_t>((tasks + threads - 1) / threads, max_blocks_));
  kernel_.launch(stream, {blocks, 1, 1}, {threads, 1, 1}, 0, argument);
}

}  // namespace outlive::detail::cuda
