#pragma once

#include <cusparse.h>

#include "backend/cuda/stream.hpp"
#include "command/sparse/commands.hpp"

namespace outlive::detail::cuda {

struct Cusparse {
  SharedLibrary library = toolkit_library(Toolkit::cusparse);
  OUTLIVE_IMPORT(cusparseCreate);
  OUTLIVE_IMPORT(cusparseDestroy);
  OUTLIVE_IMPORT(cusparseGetErrorString);
  OUTLIVE_IMPORT(cusparseSetPointerMode);
  OUTLIVE_IMPORT(cusparseSetStream);
  OUTLIVE_IMPORT(cusparseCreateCsr);
  OUTLIVE_IMPORT(cusparseCreateDnMat);
  OUTLIVE_IMPORT(cusparseCreateDnVec);
  OUTLIVE_IMPORT(cusparseDestroySpMat);
  OUTLIVE_IMPORT(cusparseDestroyDnMat);
  OUTLIVE_IMPORT(cusparseDestroyDnVec);
  OUTLIVE_IMPORT(cusparseSpMatSetAttribute);
  OUTLIVE_IMPORT(cusparseSpMatSetValues);
  OUTLIVE_IMPORT(cusparseSpMV_bufferSize);
  OUTLIVE_IMPORT(cusparseSpMV_preprocess);
  OUTLIVE_IMPORT(cusparseSpMV);
  OUTLIVE_IMPORT(cusparseSDDMM_bufferSize);
  OUTLIVE_IMPORT(cusparseSDDMM_preprocess);
  OUTLIVE_IMPORT(cusparseSDDMM);
  OUTLIVE_IMPORT(cusparseSpSV_createDescr);
  OUTLIVE_IMPORT(cusparseSpSV_destroyDescr);
  OUTLIVE_IMPORT(cusparseSpSV_bufferSize);
  OUTLIVE_IMPORT(cusparseSpSV_analysis);
  OUTLIVE_IMPORT(cusparseSpSV_updateMatrix);
  OUTLIVE_IMPORT(cusparseSpSV_solve);
  OUTLIVE_IMPORT(cusparseSpSM_createDescr);
  OUTLIVE_IMPORT(cusparseSpSM_destroyDescr);
  OUTLIVE_IMPORT(cusparseSpSM_bufferSize);
  OUTLIVE_IMPORT(cusparseSpSM_analysis);
  OUTLIVE_IMPORT(cusparseSpSM_updateMatrix);
  OUTLIVE_IMPORT(cusparseSpSM_solve);
};

// Loads it on first use. Throws `unavailable`.
const Cusparse& cusparse();

void check(cusparseStatus_t status, std::string_view action);

template <auto destroy>
struct CusparseDestroyer {
  void operator()(auto* handle) const { (cusparse().*destroy)(handle); }
};

template <class Handle, auto destroy>
using CusparseOwned = std::unique_ptr<std::remove_pointer_t<Handle>, CusparseDestroyer<destroy>>;

using CsrDescriptor = CusparseOwned<cusparseSpMatDescr_t, &Cusparse::cusparseDestroySpMat>;
using MatrixDescriptor = CusparseOwned<cusparseDnMatDescr_t, &Cusparse::cusparseDestroyDnMat>;
using VectorDescriptor = CusparseOwned<cusparseDnVecDescr_t, &Cusparse::cusparseDestroyDnVec>;

// The places of `matrix`, with one value for each at `entries`.
CsrDescriptor describe_csr(const SparseOperand& matrix, void* entries);

// Of contiguous views. A column-major matrix is given as its transpose.
MatrixDescriptor describe_matrix(const View& stored, bool column_major);
VectorDescriptor describe_vector(const View& view);

class CusparseHandle {
 public:
  CusparseHandle();

  // The handle, set up for a call whose scalars are all on the device, or all not.
  cusparseHandle_t on(const Call& call, bool scalars_on_device) const;

 private:
  CusparseOwned<cusparseHandle_t, &Cusparse::cusparseDestroy> handle_;
};

// Memory that a plan keeps between commands.
class PlanMemory {
 public:
  explicit PlanMemory(std::size_t size) : memory_(std::max<std::size_t>(size, 1)) {}
  PlanMemory(const PlanMemory&) = delete;
  PlanMemory& operator=(const PlanMemory&) = delete;
  ~PlanMemory() { await_all_streams(); }  // Work in flight may use it.

  void* get() const { return memory_.get(); }

 private:
  Scratch memory_;
};

}  // namespace outlive::detail::cuda
