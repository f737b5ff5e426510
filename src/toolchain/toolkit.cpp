#include "toolchain/toolkit.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "core/format.hpp"
#include "os/process.hpp"

namespace outlive::detail {
namespace {

// These are the sonames of CUDA 13, and the build accepts no other headers.
constexpr std::string_view cu13 = "nvidia/cu13/lib";
constexpr ToolkitEntry toolkit_table[] = {
    {Toolkit::cudart, "the CUDA runtime", "libcudart.so.13", "nvidia-cuda-runtime", cu13},
    {Toolkit::nvrtc, "NVRTC", "libnvrtc.so.13", "nvidia-cuda-nvrtc", cu13},
    {Toolkit::nvjitlink, "nvJitLink", "libnvJitLink.so.13", "nvidia-nvjitlink", cu13},
    {Toolkit::cublaslt, "cuBLASLt", "libcublasLt.so.13", "nvidia-cublas", cu13},
    {Toolkit::cublas, "cuBLAS", "libcublas.so.13", "nvidia-cublas", cu13},
    {Toolkit::cufft, "cuFFT", "libcufft.so.12", "nvidia-cufft", cu13},
    {Toolkit::curand, "cuRAND", "libcurand.so.10", "nvidia-curand", cu13},
    {Toolkit::cusparse, "cuSPARSE", "libcusparse.so.12", "nvidia-cusparse", cu13},
    {Toolkit::cusolver, "cuSOLVER", "libcusolver.so.12", "nvidia-cusolver", cu13},
    {Toolkit::cudnn, "cuDNN", "libcudnn.so.9", "nvidia-cudnn-cu13", "nvidia/cudnn/lib"},
    {Toolkit::nccl, "NCCL", "libnccl.so.2", "nvidia-nccl-cu13", "nvidia/nccl/lib"},
    {Toolkit::cutensor, "cuTENSOR", "libcutensor.so.2", "cutensor-cu13", "cutensor/lib"},
};

// A library asks the loader for these by name, as it loads or later. The loader may not find them,
// or may find another release's, unless ours are loaded already.
std::vector<Toolkit> libraries_used_by(Toolkit library) {
  switch (library) {
    case Toolkit::cublaslt: return {Toolkit::nvrtc};
    case Toolkit::cublas:
    case Toolkit::cudnn:
    case Toolkit::cutensor: return {Toolkit::cublaslt};
    case Toolkit::cufft: return {Toolkit::nvrtc, Toolkit::nvjitlink};
    case Toolkit::cusparse: return {Toolkit::nvjitlink};
    case Toolkit::cusolver: return {Toolkit::cublas, Toolkit::cusparse};
    default: return {};
  }
}

// Calls `load` for a library that another may need. If it does, it reports the absence itself.
void preload(const auto& load) {
  try {
    load();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): see above.
  }
}

// NVRTC asks for its builtins by name, and some releases do not look beside themselves.
void load_nvrtc_builtins(const SharedLibrary& nvrtc) {
  int major = 0;
  int minor = 0;
  reinterpret_cast<int (*)(int*, int*)>(nvrtc.symbol("nvrtcVersion"))(&major, &minor);
  const std::string file = text("libnvrtc-builtins.so.{}.{}", major, minor);
  const SharedLibrary builtins("NVRTC's builtins",
                               {std::filesystem::path(nvrtc.path()).replace_filename(file), file});
}

// cuDNN asks for its parts by name, and LD_LIBRARY_PATH may offer those of another release. They
// are large, so they are loaded ahead only then.
void load_cudnn_parts(const SharedLibrary& cudnn) {
  const auto folder = std::filesystem::path(cudnn.path()).parent_path();
  const auto offered = copies_in(environment("LD_LIBRARY_PATH"), "libcudnn_graph.so.9");
  std::error_code ignored;
  if (offered.empty() || equivalent(folder / "libcudnn_graph.so.9", offered.front(), ignored)) {
    return;
  }
  std::vector<std::string> parts{folder / "libcudnn_graph.so.9", folder / "libcudnn_ops.so.9"};
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("libcudnn_") && name.ends_with(".so.9")) parts.push_back(entry.path());
  }
  for (const std::string& part : parts) preload([&] { return SharedLibrary(part, {part}); });
}

}  // namespace

std::span<const ToolkitEntry> toolkit_entries() { return toolkit_table; }

const ToolkitEntry& toolkit_entry(Toolkit library) {
  return *std::ranges::find(toolkit_table, library, &ToolkitEntry::library);
}

std::vector<std::string> toolkit_copies(Toolkit library) {
  const ToolkitEntry& entry = toolkit_entry(library);
  std::string folders = environment("LD_LIBRARY_PATH");
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const std::string root = environment(variable);
    if (!root.empty()) folders += text(":{0}/lib64:{0}/lib", root);
  }
  folders += ":" OUTLIVE_TOOLKIT_LIBRARIES ":/usr/local/cuda/lib64";

  std::vector<std::string> copies = copies_in_wheels(text("{}/{}", entry.folder, entry.file));
  std::ranges::move(copies_in(folders, entry.file), std::back_inserter(copies));
  std::ranges::move(copies_in_loader_cache(entry.file), std::back_inserter(copies));
  return copies;
}

SharedLibrary toolkit_library(Toolkit library) {
  return toolkit_library(library, toolkit_copies(library));
}

SharedLibrary toolkit_library(Toolkit library, std::vector<std::string> copies) {
  const ToolkitEntry& entry = toolkit_entry(library);
  for (const Toolkit used : libraries_used_by(library)) {
    preload([&] { return toolkit_library(used); });
  }
  copies.emplace_back(entry.file);  // The loader knows more places, such as a program's RPATH.
  try {
    SharedLibrary loaded(std::string(entry.title), copies);
    if (library == Toolkit::nvrtc) load_nvrtc_builtins(loaded);
    if (library == Toolkit::cudnn) load_cudnn_parts(loaded);
    return loaded;
  } catch (const Error& error) {
    raise(ErrorKind::unavailable,
          "{}; run `pip install {}`, or put the folder of {} on LD_LIBRARY_PATH", error.what(),
          entry.wheel, entry.file);
  }
}

}  // namespace outlive::detail
