#include "backend/cuda/kernel.hpp"

#include <tuple>

#include "backend/keeper.hpp"
#include "command/jit.hpp"
#include "core/early_start.hpp"
#include "core/format.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/cubin.hpp"

namespace outlive::detail::cuda {
namespace {

constexpr int portable_cluster_size = 8;

template <class T>
Shape shape_of(const std::array<T, 3>& size) {
  return {size[0], size[1], size[2]};
}

// The driver would refuse too, but without the numbers, and under capture only later.
void require_resident(CUfunction function, const PackedLaunch& launch,
                      const CUlaunchConfig& config) {
  CUdevice device = 0;
  check(driver().cuCtxGetDevice(&device), "find the device");
  const auto ask = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device), "query the device");
    return value;
  };
  if (ask(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) == 0)
    raise(ErrorKind::unsupported, "this GPU does not support cooperative launches");
  int resident = 0;
  if (launch.cluster_size() > 1) {
    check(driver().cuOccupancyMaxActiveClusters(&resident, function, &config),
          "count the clusters that fit");
    resident *= launch.cluster_size();
  } else {
    check(driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(
              &resident, function, launch.threads(), launch.shared_bytes),
          "count the blocks that fit");
    resident *= ask(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  }
  if (launch.blocks() > resident) {
    raise(ErrorKind::library_error,
          "cannot launch {} blocks cooperatively: of {} threads and {} bytes of dynamic shared "
          "memory, the device runs at most {} at once",
          launch.blocks(), launch.threads(), launch.shared_bytes, resident);
  }
}

CUresult launch_plain(CUfunction function, CUstream stream, const PackedLaunch& launch) {
  std::size_t size = launch.arguments.size();
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER,
                             const_cast<std::byte*>(launch.arguments.data()),
                             CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  const auto [grid, block] = std::tie(launch.grid, launch.block);
  return driver().cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                 launch.shared_bytes, stream, nullptr,
                                 size == 0 ? nullptr : extra.data());
}

// With a pointer to each argument: under capture, a cooperative launch refuses them in one buffer.
CUresult launch_with_attributes(CUfunction function, CUstream stream, const PackedLaunch& launch,
                                std::span<const std::uint32_t> offsets, bool early) {
  std::vector<void*> pointers;
  pointers.reserve(offsets.size());
  for (const std::uint32_t offset : offsets) {
    pointers.push_back(const_cast<std::byte*>(&launch.arguments[offset]));
  }
  const auto [grid, block, cluster] = std::tie(launch.grid, launch.block, launch.cluster);
  std::array<CUlaunchAttribute, 3> attributes{};
  CUlaunchConfig config{
      grid[0], grid[1],           grid[2], block[0], block[1], block[2], launch.shared_bytes,
      stream,  attributes.data(), 0};
  if (launch.cluster_size() > portable_cluster_size) {
    check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
                                      1),
          "allow a cluster of more than 8 blocks");
  }
  if (launch.cluster_size() > 1) {
    CUlaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attribute.value.clusterDim = {cluster[0], cluster[1], cluster[2]};
  }
  if (launch.cooperative) {
    require_resident(function, launch, config);
    CUlaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attribute.value.cooperative = 1;
  }
  if (early) {
    CUlaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
  return driver().cuLaunchKernelEx(&config, function, pointers.data(), nullptr);
}

}  // namespace

Kernel::Kernel(const std::string& binary) {
  const Binary parts(binary);
  const std::string image(parts.image);  // The copy is aligned, as an ELF file must be.
  prints_ = image.find("vprintf") != std::string::npos;
  try {
    const CubinKernel kernel = find_kernel(image, parts.symbol);
    for (const auto& slot : kernel.parameters) offsets_.push_back(slot.offset);
    starts_early_ = Demangled(kernel.symbol)
                        .name.starts_with(text("outlive::generated::{}_", early_kernel_prefix));
    CUmodule loaded = nullptr;
    CUresult result = driver().cuModuleLoadData(&loaded, image.data());
    // For a card of a generation that NVRTC does not know, the driver assembles the PTX.
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU && !parts.ptx.empty())
      result = driver().cuModuleLoadData(&loaded, std::string(parts.ptx).c_str());
    check(result, "load the kernel");
    module_.reset(loaded);
    check(driver().cuModuleGetFunction(&function_, loaded, parts.symbol.c_str()),
          "load the kernel");
  } catch (const Error& error) {
    failure_ = error;
  }
}

void Kernel::launch(CUstream stream, std::array<std::uint32_t, 3> grid,
                    std::array<std::uint32_t, 3> block, std::uint32_t shared_bytes,
                    std::span<const std::byte> arguments) {
  launch(stream,
         {.grid = grid, .block = block, .shared_bytes = shared_bytes, .arguments = arguments});
}

void Kernel::launch(CUstream stream, const PackedLaunch& launch) {
  require_loaded();
  if (launch.shared_bytes > shared_allowed_) {
    // Past 48 KiB, a kernel has to ask.
    const CUresult result =
        driver().cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    static_cast<int>(launch.shared_bytes));
    if (result != CUDA_SUCCESS) {
      raise_result(result, text("give a block {} bytes of shared memory", launch.shared_bytes));
    }
    shared_allowed_ = launch.shared_bytes;
  }
  const bool in_clusters = launch.cluster_size() > 1;
  const bool early = starts_early_ && Keeper::current != nullptr;
  const CUresult result = in_clusters || launch.cooperative || early
                              ? launch_with_attributes(function_, stream, launch, offsets_, early)
                              : launch_plain(function_, stream, launch);
  if (result != CUDA_SUCCESS) {
    raise_result(result,
                 text("launch with the grid {}{} and the block {}", shape_of(launch.grid),
                      in_clusters ? ", the cluster " + to_string(shape_of(launch.cluster)) : "",
                      shape_of(launch.block)));
  }
  // The driver writes out a kernel's printf before a host function or at a synchronisation, and a
  // worker never synchronises.
  if (prints_) check(driver().cuLaunchHostFunc(stream, [](void*) {}, nullptr), "flush printf");
}

}  // namespace outlive::detail::cuda
