#include "command/jit.hpp"

#include "backend/cuda/libraries.hpp"
#include "backend/cuda/stream.hpp"
#include "core/format.hpp"
#include "toolchain/compiler.hpp"

namespace outlive::detail::cuda {
namespace {

class JitActor final : public Serves<JitActor, PackedLaunch> {
 public:
  explicit JitActor(KernelTable<Kernel>& kernels) : kernels_(kernels) {}

  void run(const PackedLaunch& command, const Call& call) {
    if (command.empty()) return;
    kernels_.at(command.kernel)
        .launch(stream_of(call).handle(), command.grid, command.block, command.shared_bytes,
                command.arguments);
  }

 private:
  KernelTable<Kernel>& kernels_;
};

}  // namespace

Kernel::Kernel(const std::string& binary) {
  const Binary parts(binary);
  const std::string image(parts.image);  // The copy is aligned, as an ELF file must be.
  prints_ = image.find("vprintf") != std::string::npos;
  try {
    CUmodule loaded = nullptr;
    check(driver().cuModuleLoadData(&loaded, image.data()), "load the kernel");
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
  if (failure_) failure_->rethrow();
  if (shared_bytes > shared_allowed_) {
    // Past 48 KiB, a kernel has to ask.
    const CUresult result = driver().cuFuncSetAttribute(
        function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, static_cast<int>(shared_bytes));
    if (result != CUDA_SUCCESS) {
      raise_result(result, text("give a block {} bytes of shared memory", shared_bytes));
    }
    shared_allowed_ = shared_bytes;
  }
  std::size_t size = arguments.size();
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER,
                             const_cast<std::byte*>(arguments.data()), CU_LAUNCH_PARAM_BUFFER_SIZE,
                             &size, CU_LAUNCH_PARAM_END};
  const CUresult result =
      driver().cuLaunchKernel(function_, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                              shared_bytes, stream, nullptr, size == 0 ? nullptr : extra.data());
  if (result != CUDA_SUCCESS) {
    raise_result(result,
                 text("launch with the grid {} and the block {}", Shape{grid[0], grid[1], grid[2]},
                      Shape{block[0], block[1], block[2]}));
  }
  // The driver writes out a kernel's printf before a host function or at a synchronisation, and a
  // worker never synchronises.
  if (prints_) check(driver().cuLaunchHostFunc(stream, [](void*) {}, nullptr), "flush printf");
}

std::unique_ptr<LibraryActor> start_jit(KernelTable<Kernel>& kernels) {
  return std::make_unique<JitActor>(kernels);
}

}  // namespace outlive::detail::cuda
