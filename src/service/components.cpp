#include "service/components.hpp"

#include <array>
#include <sstream>

#include "backend/cpu/blas.hpp"
#include "backend/platform.hpp"
#include "core/format.hpp"
#include "os/nvidia_driver.hpp"
#include "os/packages.hpp"
#include "os/process.hpp"
#include "service/journal_file.hpp"
#include "service/sensors.hpp"
#include "service/world/mpi.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/cpu_compiler.hpp"
#include "toolchain/cuda_compiler.hpp"
#include "toolchain/toolkit.hpp"

namespace outlive::detail {
namespace {

// A build may lack any of these libraries' headers, so the callers spell out the types.
template <class Result = int, class... Arguments>
Result call_in(const SharedLibrary& library, const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(library.symbol(name))(arguments...);
}

std::string cuda_release(int version) { return text("{}.{}", version / 1000, version % 1000 / 10); }

std::string toolkit_version(Toolkit which, const SharedLibrary& library) {
  std::array<int, 3> parts{};
  auto& [major, minor, patch] = parts;
  const auto by_properties = [&](const char* function) {
    for (int property = 0; property < 3; ++property) {
      call_in(library, function, property, &parts[property]);
    }
    return text("{}.{}.{}", parts[0], parts[1], parts[2]);
  };
  const auto unpacked = [](std::size_t code) {
    return text("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
  };
  switch (which) {
    case Toolkit::cudart:
      call_in(library, "cudaRuntimeGetVersion", &major);
      return cuda_release(major);
    case Toolkit::nvrtc: call_in(library, "nvrtcVersion", &major, &minor); break;
    case Toolkit::nvjitlink: call_in(library, "nvJitLinkVersion", &major, &minor); break;
    case Toolkit::cublaslt: return by_properties("cublasLtGetProperty");
    case Toolkit::cublas: return by_properties("cublasGetProperty");
    case Toolkit::cufft: return by_properties("cufftGetProperty");
    case Toolkit::curand: return by_properties("curandGetProperty");
    case Toolkit::cusparse: return by_properties("cusparseGetProperty");
    case Toolkit::cusolver: return by_properties("cusolverGetProperty");
    case Toolkit::cudnn: return unpacked(call_in<std::size_t>(library, "cudnnGetVersion"));
    case Toolkit::nccl: call_in(library, "ncclGetVersion", &major); return unpacked(major);
    case Toolkit::cutensor: return unpacked(call_in<std::size_t>(library, "cutensorGetVersion"));
  }
  return text("{}.{}", major, minor);
}

void inspect_driver(Component& component) {
  const SharedLibrary driver = load_nvidia_driver();
  component.path = driver.path();
  const std::optional<int> version = cuda_version_of(driver);
  if (!version)
    raise(ErrorKind::unavailable, "{} does not tell its version, so it is no driver",
          driver.path());
  const std::string release = release_of(driver);
  component.version =
      text("{}{}CUDA {}", release, release.empty() ? "" : ", ", cuda_release(*version));
}

void inspect_nvml(Component& component) {
  const SharedLibrary nvml = load_nvml();
  std::array<char, 80> version{};  // The size that nvml.h asks for.
  call_in(nvml, "nvmlSystemGetNVMLVersion", version.data(), unsigned{version.size()});
  component.version = version.data();
  component.path = nvml.path();
}

void inspect_cuda_headers(Component& component) {
  const CudaCompiler compiler = load_cuda_compiler();
  if (!compiler.headers.flaw.empty()) {
    component.status = Component::Status::missing;
    component.problem = compiler.headers.flaw;
    component.cure = compiler.headers.flaw;
    return;
  }
  component.version = toolkit_version(Toolkit::nvrtc, compiler.library);
  component.path = compiler.headers.folders.front();
}

void inspect_open_blas(Component& component) {
  const SharedLibrary& library = cpu::open_blas_library();
  std::string title;
  std::istringstream(call_in<const char*>(library, "openblas_get_config")) >> title >>
      component.version;
  component.version += text(" for {}", call_in<const char*>(library, "openblas_get_corename"));
  component.path = library.path();
}

void inspect_sqlite(Component& component) {
  component.version = call_in<const char*>(sqlite_library(), "sqlite3_libversion");
  component.path = sqlite_library().path();
}

// MPI answers this without being started.
void inspect_mpi(Component& component) {
  const SharedLibrary library = load_mpi();
  std::string said(std::size_t{1} << 16, '\0');  // MPICH may write 8192 bytes.
  int length = 0;
  call_in(library, "MPI_Get_library_version", said.data(), &length);
  component.version = said.substr(0, said.find_first_of(std::string_view(",\n\0", 3)));
  component.path = library.path();
}

}  // namespace

Component NeededLibrary::inspect() const {
  Component component{.name = name};
  try {
    load(component);
  } catch (const Error& error) {
    component.problem = error.what();
    component.cure = cure;
    const bool is_absent =
        component.problem.find(file + ": cannot open shared object file: No such") !=
        std::string::npos;
    component.status = is_absent ? Component::Status::missing : Component::Status::broken;
  }
  return component;
}

std::vector<NeededLibrary> needed_libraries() {
  using enum NeededLibrary::Kind;
  std::vector<NeededLibrary> all{
      {"NVIDIA driver", driver, nvidia_driver_file, nvidia_driver_cure(), inspect_driver},
      {"NVML", other, nvml_file, "it comes with the driver", inspect_nvml}};
  for (const ToolkitEntry& entry : toolkit_entries()) {
    const auto load = [which = entry.library](Component& component) {
      const SharedLibrary library =
          which == Toolkit::nvrtc ? load_cuda_compiler().library : toolkit_library(which);
      component.path = library.path();
      component.version = toolkit_version(which, library);
    };
    const std::string_view name = entry.title.substr(entry.title.starts_with("the ") ? 4 : 0);
    all.push_back({std::string(name), toolkit, std::string(entry.file),
                   text("pip install {}", entry.wheel), load});
  }
  all.insert(
      all.end(),
      {{"CUDA headers", toolkit, std::string(toolkit_entry(Toolkit::nvrtc).file),
        "pip install 'cuda-toolkit[cccl,crt,cudart,nvrtc]==13.*'", inspect_cuda_headers},
       {"OpenBLAS", other, "libopenblas.so.0", install_command("libopenblas0", "openblas-serial"),
        inspect_open_blas},
       {"SQLite", other, "libsqlite3.so.0", install_command("libsqlite3-0", "sqlite-libs"),
        inspect_sqlite},
       {"MPI", other, "libmpi.so.40", install_command("openmpi-bin", "openmpi"), inspect_mpi}});
  return all;
}

Component inspect_cpu_compiler(std::chrono::milliseconds timeout) {
  Component component{.name = "C++ compiler", .path = cpu_compiler_path()};
  try {
    component.version = cpu_compiler_version(timeout);
    const Recipe recipe(
        cpu_platform().devices().front(),
        {.code = "__global__ void empty() {}", .name = "empty", .timeout = timeout});
    recipe.build(DiskCache(""), std::atomic<bool>(false));
  } catch (const Error& error) {
    component.status =
        component.path.empty() ? Component::Status::missing : Component::Status::broken;
    component.problem = error.what();
    component.cure = environment("OUTLIVE_CXX").empty()
                         ? install_command("g++", "gcc-c++")
                         : "unset OUTLIVE_CXX, or let it name a compiler for C++20";
  }
  return component;
}

}  // namespace outlive::detail
