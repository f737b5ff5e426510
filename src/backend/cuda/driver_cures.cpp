#include "backend/cuda/driver_cures.hpp"

#include "core/format.hpp"
#include "os/nvidia_driver.hpp"
#include "os/process.hpp"

namespace outlive::detail::cuda {
namespace {

std::string in_brackets(const std::string& release) {
  return release.empty() ? "" : text(" ({})", release);
}

std::string cure_for_no_device() {
  const std::string visible = environment("CUDA_VISIBLE_DEVICES");
  if (are_gpus_hidden())
    return "CUDA_VISIBLE_DEVICES hides all GPUs; run `unset CUDA_VISIBLE_DEVICES`";
  if (!visible.empty()) {
    return text(
        "CUDA_VISIBLE_DEVICES is \"{}\"; unset it, or name a GPU that `nvidia-smi -L` lists",
        visible);
  }
  if (nvidia_module_release().empty()) {
    return "the kernel's module is not loaded; if this machine has a GPU, run `sudo modprobe "
           "nvidia`";
  }
  return "see what `nvidia-smi -L` lists, and start a container with `--gpus all`";
}

}  // namespace

void require_recent_driver(const SharedLibrary& driver) {
  constexpr int needed = CUDA_VERSION / 1000;
  const std::optional<int> version = cuda_version_of(driver);
  if (!version || *version / 1000 >= needed) return;
  raise(ErrorKind::unavailable,
        "the NVIDIA driver{} serves CUDA {}.{}, but this build needs CUDA {}; {}",
        in_brackets(release_of(driver)), *version / 1000, *version % 1000 / 10, needed,
        nvidia_driver_cure());
}

std::string cure_for_start(const SharedLibrary& driver, CUresult result) {
  switch (result) {
    case CUDA_ERROR_NO_DEVICE: return cure_for_no_device();
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return text(
          "its library, {}, does not match the kernel's module{}; run `sudo reboot` if the driver "
          "has been updated, or else take that library off the loader's path",
          driver.path(), in_brackets(nvidia_module_release()));
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return text(
          "its library, {}, is newer than the kernel's module{}, which this GPU does not allow; "
          "run `sudo reboot` if the driver has been updated, or else remove cuda-compat and {}",
          driver.path(), in_brackets(nvidia_module_release()), nvidia_driver_cure());
    case CUDA_ERROR_STUB_LIBRARY:
      return text("{} is the toolkit's stub; take its folder off LD_LIBRARY_PATH", driver.path());
    case CUDA_ERROR_SYSTEM_NOT_READY:
      return "a machine with NVSwitch needs `sudo systemctl start nvidia-fabricmanager`";
    case CUDA_ERROR_MPS_CONNECTION_FAILED:
    case CUDA_ERROR_MPS_RPC_FAILURE:
    case CUDA_ERROR_MPS_SERVER_NOT_READY:
    case CUDA_ERROR_MPS_MAX_CLIENTS_REACHED:
      return "MPS did not admit this process; check CUDA_MPS_PIPE_DIRECTORY, and what "
             "`echo get_server_list | nvidia-cuda-mps-control` says";
    case CUDA_ERROR_NOT_INITIALIZED:
      return "a process that was forked after CUDA had started cannot use it, so spawn this one; "
             "otherwise see what `nvidia-smi` says";
    case CUDA_ERROR_INVALID_DEVICE:
      return "let CUDA_VISIBLE_DEVICES name each GPU once, as `nvidia-smi -L` lists them";
    case CUDA_ERROR_OUT_OF_MEMORY:
      return "it reserves many addresses, so run `ulimit -v unlimited`";
    case CUDA_ERROR_UNKNOWN:
      return "run `sudo modprobe nvidia_uvm`, and see what `nvidia-smi` says";
    default: return "see what `nvidia-smi` and `sudo dmesg | grep NVRM` say";
  }
}

}  // namespace outlive::detail::cuda
