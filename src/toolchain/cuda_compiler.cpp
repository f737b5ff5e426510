#include "toolchain/cuda_compiler.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>

#include "core/format.hpp"
#include "toolchain/toolkit.hpp"

namespace outlive::detail {
namespace {

namespace fs = std::filesystem;

// The release, such as "13.0", that follows `prefix` in the name of something in `folder`.
std::string release_named_in(const fs::path& folder, std::string_view prefix) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(prefix)) continue;
    const std::string version = name.substr(prefix.size());
    const std::size_t dot = version.find('.');
    if (dot != std::string::npos) return version.substr(0, version.find('.', dot + 1));
  }
  return "";
}

std::string release_of_nvrtc(const fs::path& nvrtc) {
  return release_named_in(nvrtc.parent_path(), "libnvrtc-builtins.so.");
}

std::string release_of_headers(const fs::path& folder) {
  constexpr std::string_view definition = "#define CUDA_VERSION ";
  std::ifstream header(folder / "cuda.h");
  for (std::string line; std::getline(header, line);) {
    if (!line.starts_with(definition)) continue;
    int version = 0;
    std::from_chars(line.data() + definition.size(), line.data() + line.size(), version);
    return text("{}.{}", version / 1000, version % 1000 / 10);
  }
  return "";
}

CudaHeaders headers_beside(const fs::path& nvrtc) {
  const std::string release = release_of_nvrtc(nvrtc);
  const auto flaw = [&](const std::string& what) {
    return text(
        "NVRTC {0}, in {1}, {2}; run `pip install 'cuda-toolkit[cccl,crt,cudart]=={0}.*'`, or "
        "install the CUDA toolkit",
        release, nvrtc.parent_path().string(), what);
  };

  // Debian puts libraries one level deeper, as in /usr/lib/x86_64-linux-gnu.
  std::error_code ignored;
  fs::path root = nvrtc.parent_path().parent_path();
  if (!exists(root / "include", ignored)) root = root.parent_path();
  const fs::path folder = root / "include";
  const std::string found = release_of_headers(folder);
  if (found.empty()) return {.folders = {}, .flaw = flaw("has none of CUDA's headers")};
  if (found != release) {
    return {.folders = {}, .flaw = flaw("cannot use the headers of CUDA " + found)};
  }

  CudaHeaders headers{.folders = {folder, folder / "cccl"}, .flaw = {}};
  // These headers name no release, but their wheel does, two folders above nvidia/cu13.
  const std::string crt = release_named_in(root.parent_path().parent_path(), "nvidia_cuda_crt-");
  if (!exists(folder / "crt/mma.h", ignored) || !exists(folder / "cccl/cub", ignored)) {
    headers.flaw = flaw("has only some of CUDA's headers");
  } else if (!crt.empty() && crt != release) {
    headers.flaw = flaw("has the nvidia-cuda-crt of CUDA " + crt);
  }
  return headers;
}

std::vector<std::string> compilers_in_order() {
  std::vector<std::string> copies = toolkit_copies(Toolkit::nvrtc);
  std::error_code ignored;
  for (std::string& copy : copies) copy = fs::weakly_canonical(copy, ignored);
  const auto complete = std::ranges::find_if(
      copies, [](const std::string& copy) { return headers_beside(copy).flaw.empty(); });
  if (complete != copies.end()) std::rotate(copies.begin(), complete, complete + 1);
  return copies;
}

}  // namespace

CudaCompiler load_cuda_compiler() {
  SharedLibrary library = toolkit_library(Toolkit::nvrtc, compilers_in_order());
  CudaHeaders headers = headers_beside(library.path());
  return {.library = std::move(library), .headers = std::move(headers)};
}

// The size tells the updates of a release apart. A path would keep environments from sharing.
std::string cuda_compiler_identity() {
  const std::vector<std::string> copies = compilers_in_order();
  if (copies.empty()) return "NVRTC";
  std::error_code ignored;
  return text("NVRTC {} of {} bytes, with {} headers", release_of_nvrtc(copies.front()),
              fs::file_size(copies.front(), ignored),
              headers_beside(copies.front()).flaw.empty() ? "all" : "some");
}

}  // namespace outlive::detail
