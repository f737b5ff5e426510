#include <map>
#include <optional>
#include <vector>

#include "backend/cuda/capture_gate.hpp"
#include "backend/cuda/context.hpp"
#include "backend/cuda/libraries.hpp"
#include "backend/cuda/pinning.hpp"
#include "backend/cuda/stream.hpp"
#include "backend/cuda/window.hpp"
#include "backend/platform.hpp"
#include "core/format.hpp"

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
          text("reserve {} of device addresses, which a lower memory_limit would reduce",
               byte_count(size)));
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
  ManagedArena(int ordinal, std::int64_t size) {
    if (size == 0) return;
    if (attribute(ordinal, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY) == 0) {
      raise(ErrorKind::unavailable, "this GPU has no managed memory, so managed_limit must be 0");
    }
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

Boot with_ordinal(Boot boot, int ordinal) {
  boot.ordinal = ordinal;
  return boot;
}

class CudaEngine final : public Engine {
 public:
  CudaEngine(const Channel& channel, int ordinal)
      : boot_(with_ordinal(channel.boot(), ordinal)),
        context_(boot_.ordinal),
        device_(boot_.device_arena),
        host_(boot_.host_arena),
        managed_(ordinal, boot_.managed_arena),
        idle_(Priority::normal, {}, MarkWriter::host),
        results_(ordinal, channel.results(), Protection::read_write, Pin::Need::required),
        mark_writer_(attribute(ordinal, CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS) != 0
                         ? MarkWriter::device
                         : MarkWriter::host) {
    Temporary::set_up(ordinal);
    const unsigned flags = boot_.completion == CompletionPolicy::blocking
                               ? CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC
                               : CU_EVENT_DISABLE_TIMING;
    while (events_.size() < boot_.slots) {
      CUevent event = nullptr;
      check(driver().cuEventCreate(&event, flags), "create an event");
      events_.emplace_back(event);
    }
  }

  // Otherwise mapping a slab would break a capture that a user's code has open on another thread.
  void enter_thread() override {
    context_.enter();
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    check(driver().cuThreadExchangeStreamCaptureMode(&mode), "set the capture mode");
  }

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
      pins_.try_emplace(slab.offset, boot_.ordinal, std::span(host_.base() + slab.offset, size),
                        protection, Pin::Need::optional);
      return;
    }
    map_memory(device_.at(slab.offset), slab.size, memory);
    try {
      protect(slab, protection);
    } catch (const Error&) {
      driver().cuMemUnmap(device_.at(slab.offset), size);
      throw;
    }
  }

  void unmap(const Slab& slab) override {
    if (slab.placement == Placement::managed) return;
    if (on_host(slab.placement)) {
      pins_.erase(slab.offset);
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
    return std::make_unique<CudaStream>(priority, events_, mark_writer_);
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

  int ordinal() const override { return boot_.ordinal; }

  void run_foreign(const std::function<void()>& code) override {
    const CaptureGate gate(CaptureGate::Side::context);
    code();
  }

  void synchronize() override {
    context_.enter();  // The code may have turned to another device.
    check(driver().cuCtxSynchronize(), "wait for the context");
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
  const Boot boot_;  // With the device's ordinal in this process.
  EnteredContext context_;
  DeviceAddresses device_;
  AddressSpace host_;
  ManagedArena managed_;
  CudaStream idle_;
  Pin results_;
  MarkWriter mark_writer_;
  std::map<std::int64_t, Pin> pins_;  // Of the slabs on the host, by their offsets.
  std::vector<Event> events_;
  KernelTable<Kernel> kernels_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(const Channel& channel, int ordinal) {
  return std::make_unique<CudaEngine>(channel, ordinal);
}

}  // namespace outlive::detail::cuda
