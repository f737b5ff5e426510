// The body of a compiler's process, which a Recipe starts in a scratch directory.

#include <fcntl.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "backend/cuda/image.hpp"
#include "backend/cuda/libraries.hpp"
#include "backend/platform.hpp"
#include "core/format.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/cubin.hpp"
#include "toolchain/cuda_compiler.hpp"

namespace outlive::detail {
namespace {

struct Nvrtc {
  CudaCompiler compiler = load_cuda_compiler();
  const SharedLibrary& library = compiler.library;
  OUTLIVE_IMPORT(nvrtcGetErrorString);
  OUTLIVE_IMPORT(nvrtcCreateProgram);
  OUTLIVE_IMPORT(nvrtcDestroyProgram);
  OUTLIVE_IMPORT(nvrtcAddNameExpression);
  OUTLIVE_IMPORT(nvrtcCompileProgram);
  OUTLIVE_IMPORT(nvrtcGetProgramLogSize);
  OUTLIVE_IMPORT(nvrtcGetProgramLog);
  OUTLIVE_IMPORT(nvrtcGetLoweredName);
  OUTLIVE_IMPORT(nvrtcGetPTXSize);
  OUTLIVE_IMPORT(nvrtcGetPTX);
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

bool blames_headers(const std::string& log) {
  return log.find("open source file") != std::string::npos ||
         log.find("/crt/") != std::string::npos;
}

std::string compile(const std::string& code, const char* name, std::vector<const char*> options) {
  const Nvrtc nvrtc;
  std::vector<std::string> includes = nvrtc.compiler.headers.folders;
  for (std::string& folder : includes) options.push_back(folder.insert(0, "-I").c_str());

  nvrtcProgram program = nullptr;
  nvrtc.check(nvrtc.nvrtcCreateProgram(&program, code.c_str(), main_file, 0, nullptr, nullptr));
  nvrtc.check(nvrtc.nvrtcAddNameExpression(program, name));
  const nvrtcResult compiled =
      nvrtc.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  const std::string log =
      nvrtc.fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
  const std::string& flaw = nvrtc.compiler.headers.flaw;
  if (compiled != NVRTC_SUCCESS && !flaw.empty() && blames_headers(log)) {
    std::fprintf(stderr, "%s\n", flaw.c_str());  // It comes first, since a long log is cut.
  }
  std::fputs(log.c_str(), stderr);
  nvrtc.check(compiled);

  const char* symbol = nullptr;
  nvrtc.check(nvrtc.nvrtcGetLoweredName(program, name, &symbol));
  const std::string cubin = nvrtc.fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
  if (cubin.empty()) throw Error(ErrorKind::compile_error, "the options produce no cubin");
  std::string ptx = nvrtc.fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX);
  std::erase(ptx, '\0');
  std::string binary = Binary::join(symbol, ptx, cubin);
  nvrtc.nvrtcDestroyProgram(&program);
  return binary;
}

std::string build(const char* name, jit::Format format, const std::vector<const char*>& options) {
  const std::string code = File(::open(main_file, O_RDONLY)).read_all();
  if (format == jit::Format::cpp) return compile(code, name, options);
  if (format == jit::Format::ptx) {
    const std::string cubin = cuda::assemble(code, options);
    return Binary::join(find_kernel(cubin, name).symbol, code, cubin);
  }
  std::string binary = Binary::join(find_kernel(code, name).symbol, "", code);
  cuda::try_loading(binary, std::stoi(options.at(0)));
  return binary;
}

}  // namespace

void cuda::load_nvrtc() { const Nvrtc loaded; }

int run_nvrtc(std::span<const char* const> arguments) try {
  const std::string binary = build(arguments[0], static_cast<jit::Format>(std::stoi(arguments[1])),
                                   {arguments.begin() + 2, arguments.end()});
  if (!(std::ofstream(output_file) << binary << std::flush)) raise_errno("write the cubin");
  return EXIT_SUCCESS;
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}

}  // namespace outlive::detail
