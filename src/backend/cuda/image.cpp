#include "backend/cuda/image.hpp"

#include <nvJitLink.h>

#include "backend/cuda/kernel.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

struct JitLink {
  SharedLibrary library = toolkit_library(Toolkit::nvjitlink);
  OUTLIVE_IMPORT(nvJitLinkCreate);
  OUTLIVE_IMPORT(nvJitLinkDestroy);
  OUTLIVE_IMPORT(nvJitLinkAddData);
  OUTLIVE_IMPORT(nvJitLinkComplete);
  OUTLIVE_IMPORT(nvJitLinkGetErrorLogSize);
  OUTLIVE_IMPORT(nvJitLinkGetErrorLog);
  OUTLIVE_IMPORT(nvJitLinkGetLinkedCubinSize);
  OUTLIVE_IMPORT(nvJitLinkGetLinkedCubin);
};

}  // namespace

std::string assemble(const std::string& ptx, std::vector<const char*> options) {
  const JitLink api;
  nvJitLinkHandle linker = nullptr;
  const auto fetch = [&](auto* get_size, auto* get) {
    std::size_t size = 0;
    if (linker == nullptr || get_size(linker, &size) != NVJITLINK_SUCCESS) return std::string();
    std::string bytes(size, '\0');
    return size > 0 && get(linker, bytes.data()) == NVJITLINK_SUCCESS ? bytes : std::string();
  };
  const auto require = [&](nvJitLinkResult result, const char* failure) {
    if (result == NVJITLINK_SUCCESS) return;
    raise(ErrorKind::compile_error, "{}\n{}", failure,
          fetch(api.nvJitLinkGetErrorLogSize, api.nvJitLinkGetErrorLog));
  };
  require(api.nvJitLinkCreate(&linker, static_cast<std::uint32_t>(options.size()), options.data()),
          "nvJitLink does not take these options");
  require(api.nvJitLinkAddData(linker, NVJITLINK_INPUT_PTX, ptx.c_str(), ptx.size() + 1, "source"),
          "the PTX does not assemble");
  require(api.nvJitLinkComplete(linker), "the PTX does not link");
  std::string cubin = fetch(api.nvJitLinkGetLinkedCubinSize, api.nvJitLinkGetLinkedCubin);
  api.nvJitLinkDestroy(&linker);
  return cubin;
}

void try_loading(const std::string& binary, int ordinal) {
  // The worker has the only context that such a card allows, so it is the first to load the image.
  if (attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_EXCLUSIVE_PROCESS)
    return;
  CUcontext context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, device_at(ordinal)), "create a context");
  check(driver().cuCtxSetCurrent(context), "enter the context");
  Kernel(binary).require_loaded();
}

}  // namespace outlive::detail::cuda
