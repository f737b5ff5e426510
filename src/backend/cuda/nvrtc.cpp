// The body of a compiler's process, which toolchain/compiler.cpp starts in a scratch directory.

#include <fcntl.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "backend/cuda/libraries.hpp"
#include "backend/platform.hpp"
#include "core/format.hpp"
#include "toolchain/compiler.hpp"

namespace outlive::detail {
namespace {

struct Nvrtc {
  SharedLibrary library = cuda::toolkit_library("NVRTC", "nvrtc");
  OUTLIVE_IMPORT(nvrtcGetErrorString);
  OUTLIVE_IMPORT(nvrtcCreateProgram);
  OUTLIVE_IMPORT(nvrtcDestroyProgram);
  OUTLIVE_IMPORT(nvrtcAddNameExpression);
  OUTLIVE_IMPORT(nvrtcCompileProgram);
  OUTLIVE_IMPORT(nvrtcGetProgramLogSize);
  OUTLIVE_IMPORT(nvrtcGetProgramLog);
  OUTLIVE_IMPORT(nvrtcGetLoweredName);
  OUTLIVE_IMPORT(nvrtcGetCUBINSize);
  OUTLIVE_IMPORT(nvrtcGetCUBIN);

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) throw Error(ErrorKind::compile_error, nvrtcGetErrorString(result));
  }

  std::string fetch(nvrtcProgram program, auto* get_size, auto* get) const {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    if (size > 0) check(get(program, bytes.data()));
    return bytes;
  }
};

void compile(const char* name, std::vector<const char*> options) {
  const Nvrtc nvrtc;
  // The toolkit's headers, such as cuda_fp16.h and libcu++, lie beside its libraries.
  const std::string toolkit = text("-I{}/../include", nvrtc.library.directory());
  const std::string cccl = toolkit + "/cccl";
  options.insert(options.end(), {toolkit.c_str(), cccl.c_str()});

  const std::string code = File(::open(main_file, O_RDONLY)).read_all();
  nvrtcProgram program = nullptr;
  nvrtc.check(nvrtc.nvrtcCreateProgram(&program, code.c_str(), main_file, 0, nullptr, nullptr));
  nvrtc.check(nvrtc.nvrtcAddNameExpression(program, name));
  const nvrtcResult compiled =
      nvrtc.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  std::fputs(nvrtc.fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).c_str(),
             stderr);
  nvrtc.check(compiled);

  const char* symbol = nullptr;
  nvrtc.check(nvrtc.nvrtcGetLoweredName(program, name, &symbol));
  const std::string cubin = nvrtc.fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
  if (cubin.empty()) throw Error(ErrorKind::compile_error, "the options produce no cubin");
  if (!(std::ofstream(output_file) << symbol << '\0' << cubin << std::flush)) {
    raise_errno("write the cubin");
  }
  nvrtc.nvrtcDestroyProgram(&program);
}

}  // namespace

void cuda::load_nvrtc() { const Nvrtc loaded; }

int run_nvrtc(std::span<const char* const> arguments) try {
  compile(arguments[0], {arguments.begin() + 1, arguments.end()});
  return EXIT_SUCCESS;
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}

}  // namespace outlive::detail
