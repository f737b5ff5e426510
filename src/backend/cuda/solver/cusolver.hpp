#pragma once

#include <cusolverDn.h>

#include "backend/cuda/cublas.hpp"

namespace outlive::detail::cuda {

// A routine and the query for its workspace, by the rest of their real and their complex names.
#define OUTLIVE_IMPORT_SOLVER(real, complex)                                               \
  OUTLIVE_IMPORT_FAMILY(real, cusolverDnS##real, cusolverDnD##real, cusolverDnC##complex,  \
                        cusolverDnZ##complex);                                             \
  OUTLIVE_IMPORT_FAMILY(real##_size, cusolverDnS##real##_bufferSize,                       \
                        cusolverDnD##real##_bufferSize, cusolverDnC##complex##_bufferSize, \
                        cusolverDnZ##complex##_bufferSize)

// The 64-bit routines take a workspace on the host too, which must outlast their work. So they
// serve only where the command waits for its stream anyway.
struct Cusolver {
  SharedLibrary library = toolkit_library(Toolkit::cusolver);
  OUTLIVE_IMPORT(cusolverDnCreate);
  OUTLIVE_IMPORT(cusolverDnDestroy);
  OUTLIVE_IMPORT(cusolverDnSetDeterministicMode);
  OUTLIVE_IMPORT(cusolverDnSetStream);
  OUTLIVE_IMPORT(cusolverDnCreateParams);
  OUTLIVE_IMPORT(cusolverDnDestroyParams);
  OUTLIVE_IMPORT(cusolverDnCreateGesvdjInfo);
  OUTLIVE_IMPORT(cusolverDnDestroyGesvdjInfo);
  OUTLIVE_IMPORT(cusolverDnXgesvd);
  OUTLIVE_IMPORT(cusolverDnXgesvd_bufferSize);
  OUTLIVE_IMPORT(cusolverDnXsyevd);
  OUTLIVE_IMPORT(cusolverDnXsyevd_bufferSize);
  OUTLIVE_IMPORT(cusolverDnXsyevBatched);
  OUTLIVE_IMPORT(cusolverDnXsyevBatched_bufferSize);
  OUTLIVE_IMPORT_SOLVER(getrf, getrf);
  OUTLIVE_IMPORT_SOLVER(potrf, potrf);
  OUTLIVE_IMPORT_SOLVER(geqrf, geqrf);
  OUTLIVE_IMPORT_SOLVER(orgqr, ungqr);
  OUTLIVE_IMPORT_SOLVER(gesvdjBatched, gesvdjBatched);
  OUTLIVE_IMPORT_FAMILY(potrfBatched, cusolverDnSpotrfBatched, cusolverDnDpotrfBatched,
                        cusolverDnCpotrfBatched, cusolverDnZpotrfBatched);
};

struct BatchedCublas {
  const SharedLibrary& library = cublas().library;
  OUTLIVE_IMPORT_FAMILY(getrf, cublasSgetrfBatched, cublasDgetrfBatched, cublasCgetrfBatched,
                        cublasZgetrfBatched);
  OUTLIVE_IMPORT_FAMILY(trsm, cublasStrsmBatched, cublasDtrsmBatched, cublasCtrsmBatched,
                        cublasZtrsmBatched);
};

// Each loads on first use. Throws `unavailable`.
const Cusolver& cusolver();
const BatchedCublas& batched_cublas();

void check_status(cusolverStatus_t status, std::string_view action);

// For the query of a workspace's size, which is where cuSOLVER refuses what it cannot count.
void check_query(cusolverStatus_t status, std::string_view action);

// A handle with its options. It has device memory of its own, so it serves a single stream.
class CusolverHandle {
 public:
  CusolverHandle();

  cusolverDnHandle_t on(const CudaStream& stream);
  cusolverDnParams_t options() const { return options_.get(); }
  gesvdjInfo_t jacobi_options() const { return jacobi_options_.get(); }

 private:
  struct Destroyer {
    void operator()(cusolverDnHandle_t handle) const { cusolver().cusolverDnDestroy(handle); }
    void operator()(cusolverDnParams_t options) const {
      cusolver().cusolverDnDestroyParams(options);
    }
    void operator()(gesvdjInfo_t options) const { cusolver().cusolverDnDestroyGesvdjInfo(options); }
  };

  std::unique_ptr<cusolverDnContext, Destroyer> handle_;
  std::unique_ptr<cusolverDnParams, Destroyer> options_;
  std::unique_ptr<gesvdjInfo, Destroyer> jacobi_options_;
};

}  // namespace outlive::detail::cuda
