#pragma once

/// \file
/// These functions say what this machine has, and how to get what it lacks.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <outlive/health.hpp>

namespace outlive {

/// This says what the name "auto" means on this machine.
struct AutoDevice {
  DeviceInfo info{};

  /// Where that is the CPU although the machine has an NVIDIA driver, this names the cause and the
  /// cure. It is empty otherwise, and if `CUDA_VISIBLE_DEVICES` hides all GPUs on purpose.
  std::string warning{};
};

/// Finds what "auto" means. `Device::open("auto")` prints the warning on standard error, once in a
/// process. A program that has its own way to warn calls this, and opens `info.name`.
OUTLIVE_API AutoDevice auto_device();

/// A Component is a library or a program that Outlive loads or starts.
///
/// - Every device needs the worker, unless it is in process.
/// - Every GPU needs the NVIDIA driver and NVRTC.
/// - cuBLAS and NVIDIA's other libraries serve their own commands. A build without CUDA lists none
///   of them.
/// - The CUDA headers are for your kernels that include CUB, `mma.h` or the like.
/// - NVML reads a GPU's sensors for the metrics.
/// - The C++ compiler builds kernels and plans on the CPU. It is ready only if it compiles one.
/// - OpenBLAS serves products and solvers on the CPU.
/// - SQLite stores journals.
/// - MPI lets ranks meet under `mpirun` or `srun`.
struct Component {
  enum class Status : std::uint8_t { ready, missing, broken };

  std::string name{};
  Status status = Status::ready;
  std::string version{};  ///< Empty unless it was loaded, as is `path`.
  std::string path{};
  std::string problem{};  ///< Empty if it is ready, as is `cure`.
  std::string cure{};     ///< A command, where one will do.
};

/// Returns the name of the enumerator.
OUTLIVE_API std::string_view to_string(Component::Status status);

/// Describes a device, and what limits it.
struct InspectedDevice {
  DeviceInfo info{};
  std::string
      compute_mode{};  ///< "default", "exclusive_process" or "prohibited"; empty on the CPU.
  bool mps = false;    ///< Whether its work goes through NVIDIA's Multi-Process Service.
  std::vector<std::string> notes{};  ///< What limits the device, or keeps it from opening.
};

/// This is what `outlive info` prints.
struct Machine {
  std::vector<InspectedDevice> devices{};
  std::vector<Component> components{};
  std::vector<ManifestEntry> manifest{};
};

/// Loads each component in another process, so one that crashes or hangs is only reported as
/// broken. Each gets `timeout` to answer, and each that does not halves it for the rest, down to
/// one second. This makes no CUDA context, and loads nothing into the calling process.
OUTLIVE_API Machine inspect_machine(std::chrono::milliseconds timeout = std::chrono::seconds(30));

}  // namespace outlive
