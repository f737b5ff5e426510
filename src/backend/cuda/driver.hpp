#pragma once

#include <cuda.h>
#include <library_types.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include <outlive/health.hpp>

#include "os/nvidia_driver.hpp"
#include "os/shared_library.hpp"
#include "toolchain/toolkit.hpp"

namespace outlive::detail::cuda {

struct DriverApi {
  SharedLibrary library = load_nvidia_driver();
  OUTLIVE_IMPORT(cuGetErrorName);
  OUTLIVE_IMPORT(cuGetErrorString);
  OUTLIVE_IMPORT(cuDeviceGet);
  OUTLIVE_IMPORT(cuDeviceGetCount);
  OUTLIVE_IMPORT(cuDeviceGetName);
  OUTLIVE_IMPORT(cuDeviceGetAttribute);
  OUTLIVE_IMPORT(cuDeviceGetUuid);
  OUTLIVE_IMPORT(cuDeviceGetP2PAttribute);
  OUTLIVE_IMPORT(cuDeviceTotalMem);
  OUTLIVE_IMPORT(cuDevicePrimaryCtxRetain);
  OUTLIVE_IMPORT(cuDevicePrimaryCtxRelease);
  OUTLIVE_IMPORT(cuCtxSetCurrent);
  OUTLIVE_IMPORT(cuCtxGetCurrent);
  OUTLIVE_IMPORT(cuCtxPushCurrent);
  OUTLIVE_IMPORT(cuCtxPopCurrent);
  OUTLIVE_IMPORT(cuCtxSynchronize);
  OUTLIVE_IMPORT(cuCtxGetDevice);
  OUTLIVE_IMPORT(cuCtxGetStreamPriorityRange);
  OUTLIVE_IMPORT(cuMemGetInfo);
  OUTLIVE_IMPORT(cuMemAlloc);
  OUTLIVE_IMPORT(cuMemFree);
  OUTLIVE_IMPORT(cuMemAllocManaged);
  OUTLIVE_IMPORT(cuMemPrefetchAsync);
  OUTLIVE_IMPORT(cuMemAdvise);
  OUTLIVE_IMPORT(cuMemRangeGetAttribute);
  OUTLIVE_IMPORT(cuDeviceGetDefaultMemPool);
  OUTLIVE_IMPORT(cuMemPoolSetAttribute);
  OUTLIVE_IMPORT(cuMemAllocAsync);
  OUTLIVE_IMPORT(cuMemFreeAsync);
  OUTLIVE_IMPORT(cuMemGetAllocationGranularity);
  OUTLIVE_IMPORT(cuMemCreate);
  OUTLIVE_IMPORT(cuMemRelease);
  OUTLIVE_IMPORT(cuMemExportToShareableHandle);
  OUTLIVE_IMPORT(cuMemImportFromShareableHandle);
  OUTLIVE_IMPORT(cuMemAddressReserve);
  OUTLIVE_IMPORT(cuMemAddressFree);
  OUTLIVE_IMPORT(cuMemMap);
  OUTLIVE_IMPORT(cuMemUnmap);
  OUTLIVE_IMPORT(cuMemSetAccess);
  OUTLIVE_IMPORT(cuMemHostRegister);
  OUTLIVE_IMPORT(cuMemHostUnregister);
  OUTLIVE_IMPORT(cuMemHostGetDevicePointer);
  OUTLIVE_IMPORT(cuMemcpyAsync);
  OUTLIVE_IMPORT(cuMemcpy2DAsync);
  OUTLIVE_IMPORT(cuMemcpyDtoHAsync);
  OUTLIVE_IMPORT(cuMemsetD8Async);
  OUTLIVE_IMPORT(cuMemsetD16Async);
  OUTLIVE_IMPORT(cuMemsetD32Async);
  OUTLIVE_IMPORT(cuStreamCreateWithPriority);
  OUTLIVE_IMPORT(cuStreamDestroy);
  OUTLIVE_IMPORT(cuStreamQuery);
  OUTLIVE_IMPORT(cuStreamSynchronize);
  OUTLIVE_IMPORT(cuStreamWaitEvent);
  OUTLIVE_IMPORT(cuStreamWriteValue64);
  OUTLIVE_IMPORT(cuStreamBeginCapture);
  OUTLIVE_IMPORT(cuStreamEndCapture);
  OUTLIVE_IMPORT(cuThreadExchangeStreamCaptureMode);
  OUTLIVE_IMPORT(cuStreamBeginCaptureToGraph);
  OUTLIVE_IMPORT(cuStreamGetCaptureInfo);
  OUTLIVE_IMPORT(cuStreamUpdateCaptureDependencies);
  OUTLIVE_IMPORT(cuGraphCreate);
  OUTLIVE_IMPORT(cuGraphAddNode);
  OUTLIVE_IMPORT(cuGraphConditionalHandleCreate);
  OUTLIVE_IMPORT(cuGraphInstantiate);
  OUTLIVE_IMPORT(cuGraphLaunch);
  OUTLIVE_IMPORT(cuGraphExecDestroy);
  OUTLIVE_IMPORT(cuGraphDestroy);
  OUTLIVE_IMPORT(cuEventCreate);
  OUTLIVE_IMPORT(cuEventDestroy);
  OUTLIVE_IMPORT(cuEventRecord);
  OUTLIVE_IMPORT(cuEventQuery);
  OUTLIVE_IMPORT(cuEventSynchronize);
  OUTLIVE_IMPORT(cuModuleLoadData);
  OUTLIVE_IMPORT(cuModuleUnload);
  OUTLIVE_IMPORT(cuModuleGetFunction);
  OUTLIVE_IMPORT(cuFuncSetAttribute);
  OUTLIVE_IMPORT(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  OUTLIVE_IMPORT(cuOccupancyMaxActiveClusters);
  OUTLIVE_IMPORT(cuTensorMapEncodeTiled);
  OUTLIVE_IMPORT(cuLaunchKernel);
  OUTLIVE_IMPORT(cuLaunchKernelEx);
  OUTLIVE_IMPORT(cuLaunchHostFunc);
};

// Loads and initialises the driver on first use. Throws `unavailable`.
const DriverApi& driver();

// Throws `fault` for what a kernel causes, a HardwareError for a failure of the card, `unavailable`
// if the card is not for this process to use, and otherwise `out_of_memory` or `library_error`.
[[noreturn]] void raise_result(CUresult result, std::string_view action);

inline void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) raise_result(result, action);
}

CUdevice device_at(int ordinal);

// It is 0 for each attribute whose number is listed in $OUTLIVE_HIDE_ATTRIBUTES, so that the paths
// for cards that lack a feature can be tested on one that has it.
int attribute(int ordinal, CUdevice_attribute which);

DeviceInfo describe_device(int ordinal);

// For the floating-point dtypes.
cudaDataType data_type(DType dtype);

inline CUdeviceptr device_pointer(const void* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

template <auto release>
struct Releaser {
  void operator()(auto* handle) const { (driver().*release)(handle); }
};

// Owns a handle that the driver's function `release` frees.
template <class Handle, auto release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<release>>;

}  // namespace outlive::detail::cuda
