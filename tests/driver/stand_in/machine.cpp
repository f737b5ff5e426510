#include "driver/stand_in/machine.hpp"

#include <cstdlib>
#include <fstream>

namespace stand_in {

std::string machine_directory() {
  const char* directory = std::getenv("STAND_IN_DRIVER");  // NOLINT(concurrency-mt-unsafe)
  require(directory != nullptr, CUDA_ERROR_STUB_LIBRARY);
  return directory + std::string("/");
}

std::vector<std::int64_t> notes(const std::string& name) {
  std::ifstream file(machine_directory() + name);
  std::vector<std::int64_t> numbers;
  for (std::int64_t number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

void note(const std::string& name, std::int64_t number) {
  std::ofstream(machine_directory() + name, std::ios::app) << std::to_string(number) + '\n';
}

std::int64_t setting(std::string_view name, std::int64_t otherwise) {
  const auto numbers = notes(std::string(name));
  return numbers.empty() ? otherwise : numbers.front();
}

void refuse_if_told(std::string_view function) {
  const std::string name(function.substr(0, function.find('_')));  // Without "_v2".
  const auto error = static_cast<CUresult>(setting(name, CUDA_SUCCESS));
  if (error != CUDA_SUCCESS) note("refusals", error);
  require(error == CUDA_SUCCESS, error);
}

// The defaults are those of an H100. A card lacks whatever is not listed.
int attribute(CUdevice_attribute which) {
#define STAND_IN_ATTRIBUTE(name, value) \
  case CU_DEVICE_ATTRIBUTE_##name: return static_cast<int>(setting(#name, value))
  switch (which) {
    STAND_IN_ATTRIBUTE(CAN_MAP_HOST_MEMORY, 1);
    STAND_IN_ATTRIBUTE(CAN_USE_64_BIT_STREAM_MEM_OPS, 1);
    STAND_IN_ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1);
    STAND_IN_ATTRIBUTE(CLUSTER_LAUNCH, 1);
    STAND_IN_ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, 9);
    STAND_IN_ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, 0);
    STAND_IN_ATTRIBUTE(COMPUTE_MODE, CU_COMPUTEMODE_DEFAULT);
    STAND_IN_ATTRIBUTE(CONCURRENT_MANAGED_ACCESS, 1);
    STAND_IN_ATTRIBUTE(COOPERATIVE_LAUNCH, 1);
    STAND_IN_ATTRIBUTE(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1);
    STAND_IN_ATTRIBUTE(HOST_REGISTER_SUPPORTED, 1);
    STAND_IN_ATTRIBUTE(INTEGRATED, 0);
    STAND_IN_ATTRIBUTE(KERNEL_EXEC_TIMEOUT, 0);
    STAND_IN_ATTRIBUTE(MANAGED_MEMORY, 1);
    STAND_IN_ATTRIBUTE(MEMORY_POOLS_SUPPORTED, 1);
    STAND_IN_ATTRIBUTE(MPS_ENABLED, 0);
    STAND_IN_ATTRIBUTE(MULTIPROCESSOR_COUNT, 132);
    STAND_IN_ATTRIBUTE(READ_ONLY_HOST_REGISTER_SUPPORTED, 1);
    STAND_IN_ATTRIBUTE(STREAM_PRIORITIES_SUPPORTED, 1);
    STAND_IN_ATTRIBUTE(TENSOR_MAP_ACCESS_SUPPORTED, 1);
    STAND_IN_ATTRIBUTE(UNIFIED_ADDRESSING, 1);
    STAND_IN_ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1);
    default: return 0;
  }
}

}  // namespace stand_in
