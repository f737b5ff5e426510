#include "backend/platform.hpp"

#include <fcntl.h>

#include <bit>

#include "backend/cuda/libraries.hpp"
#include "backend/cuda/window.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace cuda {
namespace {

CUmemAllocationProp slab_properties(int ordinal) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal};
  return properties;
}

// These are the features that the backend has no way to do without.
void require_features(int ordinal) {
  if (attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_PROHIBITED) {
    raise(ErrorKind::unavailable,
          "cuda:{} is in the prohibited compute mode; `nvidia-smi -c DEFAULT` allows its use",
          ordinal);
  }
  const int major = attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int minor = attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (std::pair(major, minor) < std::pair(7, 5)) {
    raise(ErrorKind::unavailable,
          "cuda:{} has compute capability {}.{}, and CUDA 13 needs at least 7.5; open another GPU, "
          "or \"cpu\"",
          ordinal, major, minor);
  }
  using Feature = std::pair<CUdevice_attribute, const char*>;
  for (const auto& [which, name] : {
           Feature{CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, "virtual memory"},
           Feature{CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
                   "memory that processes share"},
           Feature{CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, "unified addressing"},
           Feature{CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, "pinning host memory"},
           Feature{CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, "mapping host memory"},
       }) {
    if (attribute(ordinal, which) == 0) {
      raise(ErrorKind::unavailable, "cuda:{} does not support {}", ordinal, name);
    }
  }
  const CUmemAllocationProp properties = slab_properties(ordinal);
  std::size_t granule = 0;
  driver().cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  if (granule != 0 && slab_granule % granule != 0) {
    raise(ErrorKind::unavailable,
          "cuda:{} has an allocation granularity of {}, but Outlive needs one that divides {}",
          ordinal, byte_count(static_cast<std::int64_t>(granule)), byte_count(slab_granule));
  }
}

class CudaPlatform final : public Platform {
 public:
  std::vector<DeviceInfo> devices() override {
    int count = 0;
    check(driver().cuDeviceGetCount(&count), "count devices");
    if (count == 0) raise(ErrorKind::unavailable, "the NVIDIA driver sees no device");
    std::vector<DeviceInfo> found;
    found.reserve(static_cast<std::size_t>(count));
    for (int ordinal = 0; ordinal < count; ++ordinal) found.push_back(describe_device(ordinal));
    return found;
  }

  Identity identity(int ordinal) override {
    CUuuid uuid{};
    check(driver().cuDeviceGetUuid(&uuid, device_at(ordinal)), "identify the device");
    return std::bit_cast<Identity>(uuid);
  }

  void require_usable(int ordinal) override { require_features(ordinal); }

  ComputeMode compute_mode(int ordinal) override {
    switch (attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)) {
      case CU_COMPUTEMODE_EXCLUSIVE_PROCESS: return ComputeMode::exclusive_process;
      case CU_COMPUTEMODE_PROHIBITED: return ComputeMode::prohibited;
      default: return ComputeMode::shared;
    }
  }

  bool uses_mps(int ordinal) override {
    return attribute(ordinal, CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0;
  }

  bool shares_managed_pages(int ordinal) override {
    return attribute(ordinal, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS) != 0;
  }

  PeerLink link(int from, int to) override {
    const auto ask = [&](CUdevice_P2PAttribute which) {
      int value = 0;
      check(driver().cuDeviceGetP2PAttribute(&value, which, device_at(from), device_at(to)),
            "query a link");
      return value;
    };
    return {.access = ask(CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED) != 0,
            .atomics = ask(CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED) != 0,
            .cost = ask(CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK)};
  }

  LibraryState probe(Library library) override {
    try {
      require_features(devices().front().ordinal);
    } catch (const Error& error) {
      return {LibraryStatus::platform_unsupported, error.what()};
    }
    try {
      switch (library) {
        case Library::memory:
        case Library::random:
        case Library::jit: load_nvrtc(); break;
        case Library::blas:
        case Library::tensor: load_cublas(); break;
        case Library::blaslt: load_cublaslt(); break;
        case Library::dnn: load_cudnn(); break;
        case Library::fft: load_cufft(); break;
        case Library::solver: load_cusolver(); break;
        case Library::sparse: load_cusparse(); break;
        case Library::cutensor: load_cutensor(); break;
        case Library::collective: load_nccl(); break;
        case Library::custom: break;
      }
      return {};
    } catch (const Error& error) {
      return state_after(error);
    }
  }

  File allocate(int ordinal, std::int64_t size) override {
    const CUmemAllocationProp properties = slab_properties(ordinal);
    CUmemGenericAllocationHandle handle = 0;
    check(driver().cuMemCreate(&handle, static_cast<std::size_t>(size), &properties, 0),
          "allocate device memory");
    const ForkGuard guard;
    int descriptor = -1;
    const CUresult exported = driver().cuMemExportToShareableHandle(
        &descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    driver().cuMemRelease(handle);  // The descriptor holds the memory.
    check(exported, "export device memory");
    ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    return File(descriptor);
  }

  std::shared_ptr<std::byte> map(int ordinal, const File& memory, std::int64_t size,
                                 Protection protection) override {
    return open_window(ordinal, memory, size, protection);
  }

  std::unique_ptr<Engine> make_engine(const Channel& channel) override {
    const int ordinal = ordinal_of(channel.boot());
    require_features(ordinal);
    return cuda::make_engine(channel, ordinal);
  }

 private:
  // The driver reads CUDA_VISIBLE_DEVICES as it starts, so the caller's may have read another
  // value.
  int ordinal_of(const Boot& boot) try {
    int count = 0;
    check(driver().cuDeviceGetCount(&count), "count devices");
    if (boot.ordinal < count && identity(boot.ordinal) == boot.identity) return boot.ordinal;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      if (identity(ordinal) == boot.identity) return ordinal;
    }
    raise(ErrorKind::unavailable, "it sees no GPU with the UUID {}, which cuda:{} has",
          uuid_text(boot.identity), boot.ordinal);
  } catch (const Error& error) {
    throw HiddenDevice(error.what());
  }
};

}  // namespace
}  // namespace cuda

Platform& cuda_platform() {
  static auto& instance = *new cuda::CudaPlatform;  // Never destroyed: a global Device may need it.
  return instance;
}

}  // namespace outlive::detail
