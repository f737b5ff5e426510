#pragma once

#include <cublas_v2.h>

#include <deque>
#include <vector>

#include "backend/cuda/stream.hpp"
#include "backend/routine_family.hpp"

namespace outlive::detail::cuda {

struct Cublas {
  SharedLibrary library = toolkit_library(Toolkit::cublas);
  OUTLIVE_IMPORT(cublasCreate);
  OUTLIVE_IMPORT(cublasDestroy);
  OUTLIVE_IMPORT(cublasGetStatusString);
  OUTLIVE_IMPORT(cublasSetMathMode);
  OUTLIVE_IMPORT(cublasSetPointerMode);
  OUTLIVE_IMPORT(cublasSetStream);
  OUTLIVE_IMPORT(cublasSetWorkspace);
  OUTLIVE_IMPORT(cublasGemmEx_64);
  OUTLIVE_IMPORT(cublasGemmStridedBatchedEx_64);
  OUTLIVE_IMPORT_FAMILY(gemv, cublasSgemv_64, cublasDgemv_64, cublasCgemv_64, cublasZgemv_64);
  OUTLIVE_IMPORT_FAMILY(geam, cublasSgeam_64, cublasDgeam_64, cublasCgeam_64, cublasZgeam_64);
  OUTLIVE_IMPORT_FAMILY(syrk, cublasSsyrk_64, cublasDsyrk_64, cublasCsyrk_64, cublasZsyrk_64);
  OUTLIVE_IMPORT_FAMILY(trsm, cublasStrsm_64, cublasDtrsm_64, cublasCtrsm_64, cublasZtrsm_64);
  OUTLIVE_IMPORT_FAMILY(axpy, cublasSaxpy_64, cublasDaxpy_64, cublasCaxpy_64, cublasZaxpy_64);
  OUTLIVE_IMPORT_FAMILY(scal, cublasSscal_64, cublasDscal_64, cublasCscal_64, cublasZscal_64);
  OUTLIVE_IMPORT_FAMILY(swap, cublasSswap_64, cublasDswap_64, cublasCswap_64, cublasZswap_64);
  OUTLIVE_IMPORT_FAMILY(ger, cublasSger_64, cublasDger_64, cublasCgeru_64, cublasZgeru_64);
  OUTLIVE_IMPORT_FAMILY(rot, cublasSrot_64, cublasDrot_64, cublasCsrot_64, cublasZdrot_64);
  OUTLIVE_IMPORT_FAMILY(dot, cublasSdot_64, cublasDdot_64, cublasCdotu_64, cublasZdotu_64);
  OUTLIVE_IMPORT_FAMILY(conjugate_dot, cublasSdot_64, cublasDdot_64, cublasCdotc_64,
                        cublasZdotc_64);
  OUTLIVE_IMPORT_FAMILY(nrm2, cublasSnrm2_64, cublasDnrm2_64, cublasScnrm2_64, cublasDznrm2_64);
  OUTLIVE_IMPORT_FAMILY(asum, cublasSasum_64, cublasDasum_64, cublasScasum_64, cublasDzasum_64);
  OUTLIVE_IMPORT_FAMILY(iamax, cublasIsamax_64, cublasIdamax_64, cublasIcamax_64, cublasIzamax_64);
  OUTLIVE_IMPORT_FAMILY(iamin, cublasIsamin_64, cublasIdamin_64, cublasIcamin_64, cublasIzamin_64);
};

// Loads it on first use. Throws `unavailable`.
const Cublas& cublas();

void check_status(cublasStatus_t status, std::string_view action);

cublasComputeType_t compute_type(DType dtype, bool allow_tf32);

// What the cuBLAS manual recommends from Hopper on.
inline constexpr std::size_t workspace_size = 32 << 20;

// A handle, with a workspace for each stream that it serves.
class CublasHandle {
 public:
  explicit CublasHandle(const Lanes& lanes);

  // The handle, set up for a call on `stream` whose scalars are all on the device, or all not.
  cublasHandle_t on(const CudaStream& stream, bool scalars_on_device);

 private:
  struct Destroyer {
    void operator()(cublasHandle_t handle) const { cublas().cublasDestroy(handle); }
  };

  void bind(const CudaStream& stream);

  std::deque<Scratch> workspaces_;
  std::vector<CUstream> users_;  // Of the workspace with the same index.
  CUstream bound_ = nullptr;
  std::unique_ptr<cublasContext, Destroyer> handle_;
};

class MemoryActor;

// Issues a product that would pass its command's checks.
void multiply(CublasHandle& cublas_handle, MemoryActor& memory, const blas::Gemm& command,
              const Call& call);

}  // namespace outlive::detail::cuda
