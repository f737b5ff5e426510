#include "backend/cuda/driver.hpp"

#include <array>

#include "backend/cuda/driver_cures.hpp"
#include "backend/engine.hpp"
#include "core/format.hpp"
#include "os/process.hpp"

namespace outlive::detail::cuda {
namespace {

std::string describe(const auto& api, CUresult result) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (api.cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      api.cuGetErrorString(result, &meaning) != CUDA_SUCCESS) {
    return text("CUDA error {}", static_cast<int>(result));
  }
  return text("{} ({})", meaning, name);
}

bool is_kernel_fault(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK: return true;
    default: return false;
  }
}

// An old driver lacks some functions of DriverApi, so those are imported last.
struct FirstCalls {
  SharedLibrary library = load_nvidia_driver();
  OUTLIVE_IMPORT(cuInit);
  OUTLIVE_IMPORT(cuGetErrorName);
  OUTLIVE_IMPORT(cuGetErrorString);
};

DriverApi start_driver() {
  const FirstCalls first;
  require_recent_driver(first.library);
  if (const CUresult result = first.cuInit(0); result != CUDA_SUCCESS) {
    raise(ErrorKind::unavailable, "the NVIDIA driver did not start: {}; {}",
          describe(first, result), cure_for_start(first.library, result));
  }
  return {};
}

}  // namespace

const DriverApi& driver() {
  static const auto& api = *new DriverApi(start_driver());  // Threads may outlive static objects.
  return api;
}

void raise_result(CUresult result, std::string_view action) {
  const std::string cause = describe(driver(), result);
  if (is_kernel_fault(result)) throw Error(ErrorKind::fault, cause);
  if (result == CUDA_ERROR_LAUNCH_TIMEOUT) {
    raise(ErrorKind::fault,
          "{}; the driver limits how long a kernel runs on a GPU that drives a display, so split "
          "the work or use another GPU",
          cause);
  }
  if (result == CUDA_ERROR_ECC_UNCORRECTABLE || result == CUDA_ERROR_NVLINK_UNCORRECTABLE) {
    throw HardwareError(text("{}; `nvidia-smi -q` shows whether the GPU needs a reset", cause));
  }
  if (result == CUDA_ERROR_DEVICE_UNAVAILABLE) {
    raise(
        ErrorKind::unavailable,
        "cannot {}: {}; in exclusive-process mode only one process can use a GPU, and a worker is "
        "a process of its own. End the other, or run `nvidia-smi -c DEFAULT`",
        action, cause);
  }
  raise(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::out_of_memory : ErrorKind::library_error,
        "cannot {}: {}", action, cause);
}

CUdevice device_at(int ordinal) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "find the device");
  return device;
}

int attribute(int ordinal, CUdevice_attribute which) {
  const std::string hidden = text(",{},", environment("OUTLIVE_HIDE_ATTRIBUTES"));
  if (hidden.find(text(",{},", static_cast<int>(which))) != std::string::npos) return 0;
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device_at(ordinal)), "query the device");
  return value;
}

DeviceInfo describe_device(int ordinal) {
  std::array<char, 256> model{};
  std::size_t memory = 0;
  check(driver().cuDeviceGetName(model.data(), model.size(), device_at(ordinal)),
        "name the device");
  check(driver().cuDeviceTotalMem(&memory, device_at(ordinal)), "query the device");
  return {.name = text("cuda:{}", ordinal),
          .model = model.data(),
          .backend = Backend::cuda,
          .ordinal = ordinal,
          .total_memory = static_cast<std::int64_t>(memory),
          .compute_capability = {attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                                 attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)},
          .multiprocessors = attribute(ordinal, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
}

cudaDataType data_type(DType dtype) {
  switch (dtype) {
    case DType::f64: return CUDA_R_64F;
    case DType::f16: return CUDA_R_16F;
    case DType::bf16: return CUDA_R_16BF;
    case DType::f8e4m3: return CUDA_R_8F_E4M3;
    case DType::f8e5m2: return CUDA_R_8F_E5M2;
    case DType::complex64: return CUDA_C_32F;
    case DType::complex128: return CUDA_C_64F;
    default: return CUDA_R_32F;
  }
}

}  // namespace outlive::detail::cuda
