#include "baseline.hpp"

#include <nvrtc.h>

namespace bench {

Baseline::Baseline() {
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuDeviceGet(&device_, 0));
  check(cuDevicePrimaryCtxRetain(&context, device_));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
}

CUfunction Baseline::compile(const char* code, const char* name) const {
  int major = 0;
  int minor = 0;
  check(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device_));
  check(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device_));
  const std::string architecture = "-arch=sm_" + std::to_string(10 * major + minor);
  const char* option = architecture.c_str();
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, code, name, 0, nullptr, nullptr));
  check(nvrtcCompileProgram(program, 1, &option));
  std::size_t size = 0;
  check(nvrtcGetCUBINSize(program, &size));
  std::string cubin(size, '\0');
  check(nvrtcGetCUBIN(program, cubin.data()));
  check(nvrtcDestroyProgram(&program));

  CUmodule loaded = nullptr;
  CUfunction function = nullptr;
  check(cuModuleLoadData(&loaded, cubin.data()));
  check(cuModuleGetFunction(&function, loaded, name));
  return function;
}

cublasHandle_t Baseline::make_cublas() const {
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle));
  check(cublasSetStream(handle, stream_));
  return handle;
}

CUdeviceptr Baseline::upload(std::span<const float> values) {
  CUdeviceptr memory = 0;
  check(cuMemAlloc(&memory, values.size_bytes()));
  check(cuMemcpyHtoD(memory, values.data(), values.size_bytes()));
  check(cuCtxSynchronize());
  return memory;
}

std::vector<float> Baseline::download(CUdeviceptr from, std::size_t count) {
  std::vector<float> values(count);
  check(cuMemcpyDtoH(values.data(), from, count * sizeof(float)));
  return values;
}

}  // namespace bench
