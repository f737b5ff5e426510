#include <optional>
#include <vector>

#include "backend/cuda/context.hpp"
#include "backend/cuda/libraries.hpp"
#include "backend/cuda/stream.hpp"
#include "backend/cuda/window.hpp"
#include "backend/platform.hpp"

namespace outlive::detail::cuda {
namespace {

// Current from the start, since the members that follow it need that.
struct EnteredContext : Context {
  explicit EnteredContext(int ordinal) : Context(ordinal) { enter(); }
};

class DeviceAddresses {
 public:
  explicit DeviceAddresses(std::int64_t size) : size_(static_cast<std::size_t>(size)) {
    check(driver().cuMemAddressReserve(&base_, size_, slab_granule, preferred_device_base, 0),
          "reserve device addresses");
  }
  DeviceAddresses(const DeviceAddresses&) = delete;
  DeviceAddresses& operator=(const DeviceAddresses&) = delete;
  ~DeviceAddresses() { driver().cuMemAddressFree(base_, size_); }

  CUdeviceptr at(std::int64_t offset) const { return base_ + static_cast<CUdeviceptr>(offset); }

 private:
  CUdeviceptr base_ = 0;
  std::size_t size_;
};

// Its pages exist only once they are touched.
class ManagedArena {
 public:
  explicit ManagedArena(std::int64_t size) {
    if (size == 0) return;
    check(api_.cuMemAllocManaged(&base_, static_cast<std::size_t>(size), CU_MEM_ATTACH_GLOBAL),
          "reserve the managed_limit");
  }
  ManagedArena(const ManagedArena&) = delete;
  ManagedArena& operator=(const ManagedArena&) = delete;
  ~ManagedArena() {
    if (base_ != 0) api_.cuMemFree(base_);
  }

  std::int64_t base() const { return static_cast<std::int64_t>(base_); }

 private:
  const DriverApi& api_ = driver();
  CUdeviceptr base_ = 0;
};

void register_host(void* memory, std::size_t size, Protection protection) {
  const unsigned access = protection == Protection::read ? CU_MEMHOSTREGISTER_READ_ONLY : 0;
  check(driver().cuMemHostRegister(memory, size, CU_MEMHOSTREGISTER_DEVICEMAP | access),
        "pin host memory");
}

// By default the pool behind `Temporary` gives all its memory back at each synchronisation, and may
// make one stream wait for another in order to reuse some.
void tune_temporaries(int ordinal) {
  CUmemoryPool pool = nullptr;
  cuuint64_t kept = std::uint64_t{1} << 30;
  int no = 0;
  check(driver().cuDeviceGetDefaultMemPool(&pool, device_at(ordinal)), "find the memory pool");
  check(driver().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept),
        "set up the memory pool");
  check(
      driver().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &no),
      "set up the memory pool");
}

class CudaEngine final : public Engine {
 public:
  explicit CudaEngine(const Channel& channel)
      : boot_(channel.boot()),
        context_(boot_.ordinal),
        device_(boot_.device_arena),
        host_(boot_.host_arena),
        managed_(boot_.managed_arena),
        idle_(Priority::normal, {}) {
    register_host(channel.results().data(), channel.results().size(), Protection::read_write);
    results_.reset(channel.results().data());
    tune_temporaries(boot_.ordinal);
    const unsigned flags = boot_.completion == CompletionPolicy::blocking
                               ? CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC
                               : CU_EVENT_DISABLE_TIMING;
    while (events_.size() < boot_.slots) {
      CUevent event = nullptr;
      check(driver().cuEventCreate(&event, flags), "create an event");
      events_.emplace_back(event);
    }
  }

  void enter_thread() override { context_.enter(); }

  Bases bases() const override {
    return {static_cast<std::int64_t>(device_.at(0)), reinterpret_cast<std::int64_t>(host_.base()),
            managed_.base()};
  }

  std::int64_t free_memory() override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(driver().cuMemGetInfo(&free, &total), "query free memory");
    return static_cast<std::int64_t>(free);
  }

  // No work is ever put on this stream, so it can only report an error of the whole context.
  void check_alive() override { check(driver().cuStreamQuery(idle_.handle()), "use the context"); }

  void map(const Slab& slab, const File& memory) override {
    if (slab.placement == Placement::managed) return;
    const auto size = static_cast<std::size_t>(slab.size);
    const Protection protection = protection_of(slab.placement);
    if (on_host(slab.placement)) {
      host_.map(slab.offset, slab.size, memory, 0, protection);
      return register_host(host_.base() + slab.offset, size, protection);
    }
    map_memory(device_.at(slab.offset), slab.size, memory);
    protect(slab, protection);
  }

  void unmap(const Slab& slab) override {
    if (slab.placement == Placement::managed) return;
    if (on_host(slab.placement)) {
      check(driver().cuMemHostUnregister(host_.base() + slab.offset), "unpin host memory");
      return host_.unmap(slab.offset, slab.size);
    }
    check(driver().cuMemUnmap(device_.at(slab.offset), static_cast<std::size_t>(slab.size)),
          "unmap device memory");
  }

  void protect(const Slab& slab, Protection protection) override {
    set_access(device_.at(slab.offset), slab.size, boot_.ordinal, protection);
  }

  void load_kernel(std::uint64_t name, const std::string& binary) override {
    kernels_.add(name, std::make_unique<Kernel>(binary));
  }
  void forget_kernel(std::uint64_t name) override { kernels_.forget(name); }
  bool tidy() override { return kernels_.unload_one(); }

  std::unique_ptr<Stream> make_stream(Priority priority) override {
    return std::make_unique<CudaStream>(priority, events_);
  }

  std::unique_ptr<LibraryActor> start(Library library) override {
    switch (library) {
      case Library::memory: return start_memory(boot_);
      case Library::jit: return start_jit(kernels_);
      case Library::blas: return start_blas(boot_);
      case Library::blaslt: return start_blaslt(boot_);
      case Library::dnn: return start_dnn(boot_);
      case Library::fft: return start_fft(boot_);
      case Library::random: return start_random(boot_);
      case Library::solver: return start_solver(boot_);
      case Library::sparse: return start_sparse(boot_);
      case Library::tensor: return start_tensor(boot_);
      case Library::cutensor: return start_cutensor(boot_);
      case Library::custom: return start_custom();
      case Library::collective: return start_collective(boot_);
    }
    return nullptr;
  }

  bool captures() const override { return true; }
  std::shared_ptr<Capturer> make_capturer(Stream& stream) override {
    return cuda::make_capturer(boot_, stream);
  }

  bool finished(Slot slot) override {
    const CUresult result = driver().cuEventQuery(events_[slot].get());
    if (result != CUDA_ERROR_NOT_READY) check(result, "query an event");
    return result == CUDA_SUCCESS;
  }

  void wait_for(Slot slot) override {
    check(driver().cuEventSynchronize(events_[slot].get()), "wait for an event");
  }

 private:
  const Boot& boot_;
  EnteredContext context_;
  DeviceAddresses device_;
  AddressSpace host_;
  ManagedArena managed_;
  CudaStream idle_;
  Owned<void*, &DriverApi::cuMemHostUnregister> results_;
  std::vector<Event> events_;
  KernelTable<Kernel> kernels_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(const Channel& channel) {
  return std::make_unique<CudaEngine>(channel);
}

}  // namespace outlive::detail::cuda
