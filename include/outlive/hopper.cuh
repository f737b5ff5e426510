#pragma once

/// \file
/// Device code for Hopper GPUs, in the namespace outlive::hopper. Every kernel that
/// `Device::compile` builds may include this file, and so may one that nvcc builds for sm_90a.
/// Later cards have all of it but the products of `wgmma.cuh`.
///
/// With nvcc, use `-std=c++20 -gencode=arch=compute_90a,code=sm_90a`. For what it lacks, such as
/// reducing stores, use `cuda::ptx` with `Barrier::native`. `wgmma` of fp8, tf32 or integers needs
/// inline PTX.

#if !defined(__CUDACC__)
#error "outlive/hopper.cuh needs a GPU of compute capability 9.0; the cpu backend has none of it"
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
#error "outlive/hopper.cuh needs a GPU of compute capability 9.0; this one is older"
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>

// These headers need no libcu++, which PyTorch's wheels lack. It is included for kernels that use
// `cuda::ptx` beside them.
#if __has_include(<cuda/ptx>)
#include <cuda/ptx>
namespace outlive::hopper {
namespace ptx = ::cuda::ptx;
}
#endif

#include <outlive/hopper/barrier.cuh>
#include <outlive/hopper/cluster.cuh>
#include <outlive/hopper/copy.cuh>
#include <outlive/hopper/pipeline.cuh>
#include <outlive/hopper/shared.cuh>
#include <outlive/hopper/wgmma.cuh>
#endif
