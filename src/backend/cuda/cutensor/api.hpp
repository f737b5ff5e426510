#pragma once

#include <cutensor.h>

#include "backend/cuda/driver.hpp"

namespace outlive::detail::cuda {

struct Cutensor {
  SharedLibrary library = toolkit_library(Toolkit::cutensor);
  OUTLIVE_IMPORT(cutensorCreate);
  OUTLIVE_IMPORT(cutensorDestroy);
  OUTLIVE_IMPORT(cutensorGetErrorString);
  OUTLIVE_IMPORT(cutensorCreateTensorDescriptor);
  OUTLIVE_IMPORT(cutensorDestroyTensorDescriptor);
  OUTLIVE_IMPORT(cutensorCreatePermutation);
  OUTLIVE_IMPORT(cutensorCreateElementwiseBinary);
  OUTLIVE_IMPORT(cutensorCreateElementwiseTrinary);
  OUTLIVE_IMPORT(cutensorCreateReduction);
  OUTLIVE_IMPORT(cutensorCreateContraction);
  OUTLIVE_IMPORT(cutensorOperationDescriptorGetAttribute);
  OUTLIVE_IMPORT(cutensorDestroyOperationDescriptor);
  OUTLIVE_IMPORT(cutensorCreatePlanPreference);
  OUTLIVE_IMPORT(cutensorDestroyPlanPreference);
  OUTLIVE_IMPORT(cutensorEstimateWorkspaceSize);
  OUTLIVE_IMPORT(cutensorCreatePlan);
  OUTLIVE_IMPORT(cutensorPlanGetAttribute);
  OUTLIVE_IMPORT(cutensorDestroyPlan);
  OUTLIVE_IMPORT(cutensorPermute);
  OUTLIVE_IMPORT(cutensorElementwiseBinaryExecute);
  OUTLIVE_IMPORT(cutensorElementwiseTrinaryExecute);
  OUTLIVE_IMPORT(cutensorReduce);
  OUTLIVE_IMPORT(cutensorContract);

  // These are variables of the library.
  cutensorComputeDescriptor_t in_f32 = *OUTLIVE_SYMBOL(CUTENSOR_COMPUTE_DESC_32F);
  cutensorComputeDescriptor_t in_tf32 = *OUTLIVE_SYMBOL(CUTENSOR_COMPUTE_DESC_TF32);
  cutensorComputeDescriptor_t in_f64 = *OUTLIVE_SYMBOL(CUTENSOR_COMPUTE_DESC_64F);
};

// Loads it on first use. Throws `unavailable`.
const Cutensor& cutensor();

void check_status(cutensorStatus_t status, std::string_view action);

template <auto release>
struct CutensorReleaser {
  void operator()(auto* object) const { (cutensor().*release)(object); }
};

// Owns an object that cuTENSOR's function `release` frees.
template <class Handle, auto release>
using CutensorOwned = std::unique_ptr<std::remove_pointer_t<Handle>, CutensorReleaser<release>>;

}  // namespace outlive::detail::cuda
