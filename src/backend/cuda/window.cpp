#include "backend/cuda/window.hpp"

#include "backend/cuda/context.hpp"
#include "backend/platform.hpp"

namespace outlive::detail::cuda {
namespace {

// The calling thread may belong to another framework, so it gets its own context back.
class Visit {
 public:
  explicit Visit(const Context& context) : entered_(driver().cuCtxPushCurrent(context.get())) {}
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    CUcontext left = nullptr;
    if (entered_ == CUDA_SUCCESS) driver().cuCtxPopCurrent(&left);
  }

 private:
  CUresult entered_;
};

struct Window {
  Window(int ordinal, std::int64_t bytes)
      : context(ordinal), size(static_cast<std::size_t>(bytes)) {}
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;

  ~Window() {
    if (base == 0 || !context.usable()) return;
    const Visit visit(context);
    api.cuCtxSynchronize();  // A framework lets go of memory that its queued kernels still use.
    api.cuMemUnmap(base, size);
    api.cuMemAddressFree(base, size);
  }

  const DriverApi& api = driver();
  Context context;
  std::size_t size;
  CUdeviceptr base = 0;
};

}  // namespace

void map_memory(CUdeviceptr address, std::int64_t size, const File& memory) {
  CUmemGenericAllocationHandle handle = 0;
  check(driver().cuMemImportFromShareableHandle(
            &handle, reinterpret_cast<void*>(static_cast<std::intptr_t>(memory.get())),
            CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
        "import device memory");
  const CUresult mapped = driver().cuMemMap(address, static_cast<std::size_t>(size), 0, handle, 0);
  driver().cuMemRelease(handle);  // The mapping holds the memory.
  check(mapped, "map device memory");
}

void set_access(CUdeviceptr address, std::int64_t size, int ordinal, Protection protection) {
  const CUmemAccessDesc access{.location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal},
                               .flags = protection == Protection::read
                                            ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                            : CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(driver().cuMemSetAccess(address, static_cast<std::size_t>(size), &access, 1),
        "set access to device memory");
}

std::shared_ptr<std::byte> open_window(int ordinal, const File& memory, std::int64_t size,
                                       Protection protection) {
  const auto window = std::make_shared<Window>(ordinal, size);
  const Visit visit(window->context);
  check(driver().cuMemAddressReserve(&window->base, window->size, slab_granule, 0, 0),
        "reserve device addresses");
  map_memory(window->base, size, memory);
  set_access(window->base, size, ordinal, protection);
  return {window, reinterpret_cast<std::byte*>(window->base)};
}

}  // namespace outlive::detail::cuda
