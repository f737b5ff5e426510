#include "command/jit.hpp"

#include <dlfcn.h>

#include <vector>

#include "backend/cpu/crash.hpp"
#include "backend/cpu/libraries.hpp"
#include "backend/cpu/parallel.hpp"
#include "backend/cpu/stream.hpp"
#include "core/arithmetic_mode.hpp"
#include "core/format.hpp"
#include "toolchain/compiler.hpp"

namespace outlive::detail::cpu {
namespace {

std::string path_of(const File& file) { return text("/proc/self/fd/{}", file.get()); }

class JitActor final : public Serves<JitActor, PackedLaunch> {
 public:
  explicit JitActor(KernelTable<Kernel>& kernels) : kernels_(kernels) {}

  void run(const PackedLaunch& command, const Call& call) {
    if (command.empty()) return;
    if (command.shared_bytes > 0) {
      raise(ErrorKind::library_error,
            "cannot give a block {} bytes of shared memory: the cpu has none",
            command.shared_bytes);
    }
    ThreadStream::run(
        call, [&kernel = kernels_.at(command.kernel), command,
               arguments = std::vector(command.arguments.begin(), command.arguments.end())] {
          kernel.run(command.grid, command.block, arguments);
        });
  }

 private:
  KernelTable<Kernel>& kernels_;
};

}  // namespace

Kernel::Entry* Kernel::load() {
  const std::scoped_lock lock(mutex_);
  if (handle_ == nullptr) {
    const StandardArithmetic standard;
    const Binary binary(binary_);
    file_ = File::holding(binary.image);
    handle_ = ::dlopen(path_of(file_).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr)
      entry_ = reinterpret_cast<Entry*>(::dlsym(handle_, binary.symbol.c_str()));
  }
  if (entry_ == nullptr) {
    const char* reason = ::dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc.
    raise(ErrorKind::library_error, "launch: cannot load the kernel: {}",
          reason != nullptr ? reason : "it has no entry point");
  }
  return entry_;
}

void Kernel::run(const std::array<std::uint32_t, 3>& grid,
                 const std::array<std::uint32_t, 3>& block, std::span<const std::byte> arguments) {
  // A block of one thread is a task, and worth a core.
  const std::int64_t threads = std::int64_t{block[0]} * block[1] * block[2];
  parallel_for(std::int64_t{grid[0]} * grid[1] * grid[2], threads == 1 ? INT32_MAX : threads,
               [&](std::int64_t first, std::int64_t last) {
                 const KernelScope scope;
                 load()(grid.data(), block.data(), arguments.data(), first, last);
               });
}

Kernel::~Kernel() {
  if (handle_ == nullptr) return;
  ::dlclose(handle_);
  // The loader knows objects by path. While this one stays loaded, no other may get its descriptor.
  if (::dlopen(path_of(file_).c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr) file_.leak();
}

std::unique_ptr<LibraryActor> start_jit(KernelTable<Kernel>& kernels) {
  return std::make_unique<JitActor>(kernels);
}

}  // namespace outlive::detail::cpu
