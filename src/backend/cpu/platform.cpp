#include "backend/platform.hpp"

#include <sys/utsname.h>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/libraries.hpp"
#include "backend/cpu/stream.hpp"
#include "backend/cpu/strided/kernels.hpp"
#include "core/format.hpp"
#include "os/resources.hpp"
#include "toolchain/cpu_compiler.hpp"

namespace outlive::detail {
namespace cpu {
namespace {

#ifdef __SANITIZE_THREAD__
// ThreadSanitizer keeps the usual place for itself, and leaves a program the first 512 GiB.
constexpr std::uint64_t device_base = std::uint64_t{4} << 30;
#else
constexpr std::uint64_t device_base = preferred_device_base;
#endif

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(const Boot& boot)
      : device_(boot.device_arena, device_base),
        host_(boot.host_arena),
        managed_(std::max(boot.managed_arena, slab_granule)),
        strided_kernels_(boot.cache_directory.data()),
        events_(boot.slots) {}

  void enter_thread() override {}
  void check_alive() override {}
  std::int64_t free_memory() override { return resources().free_memory(); }

  Bases bases() const override {
    return {reinterpret_cast<std::int64_t>(device_.base()),
            reinterpret_cast<std::int64_t>(host_.base()),
            reinterpret_cast<std::int64_t>(managed_.base())};
  }

  void map(const Slab& slab, const File& memory) override {
    arena(slab).map(slab.offset, slab.size, memory, 0, protection_of(slab.placement));
  }
  void unmap(const Slab& slab) override { arena(slab).unmap(slab.offset, slab.size); }
  void protect(const Slab& slab, Protection protection) override {
    arena(slab).protect(slab.offset, slab.size, protection);
  }

  void load_kernel(std::uint64_t name, const std::string& binary) override {
    kernels_.add(name, std::make_unique<Kernel>(binary));
  }
  void forget_kernel(std::uint64_t name) override { kernels_.forget(name); }
  bool tidy() override { return kernels_.unload_one(); }

  std::unique_ptr<Stream> make_stream(Priority /*priority*/) override {
    return std::make_unique<ThreadStream>(events_);
  }

  std::unique_ptr<LibraryActor> start(Library library) override {
    switch (library) {
      case Library::memory: return start_memory();
      case Library::jit: return start_jit(kernels_);
      case Library::blas: return start_blas();
      case Library::blaslt: return start_blaslt(strided_kernels_);
      case Library::dnn: return start_dnn(strided_kernels_);
      case Library::fft: return start_fft();
      case Library::random: return start_random();
      case Library::solver: return start_solver();
      case Library::sparse: return start_sparse();
      case Library::tensor: return start_tensor(strided_kernels_);
      case Library::custom: return start_custom();
      case Library::collective: return start_collective();
      case Library::cutensor: break;  // Its commands are refused before they are sent.
    }
    raise(ErrorKind::unavailable, "the cpu backend has no {}", library);
  }

  bool finished(Slot slot) override { return events_[slot].finished(); }
  void wait_for(Slot slot) override { events_[slot].wait(); }

 private:
  const AddressSpace& arena(const Slab& slab) const {
    return on_host(slab.placement)                ? host_
           : slab.placement == Placement::managed ? managed_
                                                  : device_;
  }

  AddressSpace device_;
  AddressSpace host_;
  AddressSpace managed_;
  KernelTable<Kernel> kernels_;
  StridedKernels strided_kernels_;
  std::vector<Event> events_;
};

class CpuPlatform final : public Platform {
 public:
  std::vector<DeviceInfo> devices() override {
    utsname system{};
    ::uname(&system);
    return {{.name = "cpu",
             .model = text("{} x {}", resources().cores(), system.machine),
             .backend = Backend::cpu,
             .total_memory = resources().total_memory()}};
  }

  LibraryState probe(Library library) override try {
    if (library == Library::jit) cpu_compiler_version(std::chrono::seconds(5));
    if (library == Library::cutensor)
      return {LibraryStatus::platform_unsupported, "cuTENSOR needs a GPU"};
    for (const Library multiplies :
         {Library::blas, Library::blaslt, Library::dnn, Library::solver, Library::tensor}) {
      if (library == multiplies) open_blas_library();
    }
    return {};
  } catch (const Error& error) {
    return {LibraryStatus::failed_to_start, error.what()};
  }

  File allocate(int /*ordinal*/, std::int64_t size) override {
    return File::in_memory("outlive-device", size);
  }

  std::shared_ptr<std::byte> map(int /*ordinal*/, const File& memory, std::int64_t size,
                                 Protection protection) override {
    const auto window = std::make_shared<AddressSpace>(size);
    window->map(0, size, memory, 0, protection);
    return {window, window->base()};
  }

  std::unique_ptr<Engine> make_engine(const Channel& channel) override {
    return std::make_unique<CpuEngine>(channel.boot());
  }
};

}  // namespace
}  // namespace cpu

Platform& cpu_platform() {
  static auto& instance = *new cpu::CpuPlatform;  // Never destroyed: a global Device may need it.
  return instance;
}

}  // namespace outlive::detail
