#include "backend/cuda/blaslt/plan.hpp"

#include <algorithm>

#include "backend/cuda/cublas.hpp"
#include "backend/cuda/libraries.hpp"

namespace outlive::detail::cuda {
namespace {

struct CublasLt {
  SharedLibrary library = toolkit_library(Toolkit::cublaslt);
  OUTLIVE_IMPORT(cublasLtCreate);
  OUTLIVE_IMPORT(cublasLtDestroy);
  OUTLIVE_IMPORT(cublasLtMatmul);
  OUTLIVE_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  OUTLIVE_IMPORT(cublasLtMatmulDescCreate);
  OUTLIVE_IMPORT(cublasLtMatmulDescDestroy);
  OUTLIVE_IMPORT(cublasLtMatmulDescSetAttribute);
  OUTLIVE_IMPORT(cublasLtMatmulPreferenceCreate);
  OUTLIVE_IMPORT(cublasLtMatmulPreferenceDestroy);
  OUTLIVE_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  OUTLIVE_IMPORT(cublasLtMatrixLayoutCreate);
  OUTLIVE_IMPORT(cublasLtMatrixLayoutDestroy);
  OUTLIVE_IMPORT(cublasLtMatrixLayoutSetAttribute);
};

const CublasLt& lt() {
  static const auto& loaded = *new CublasLt;  // Threads may outlive static objects.
  return loaded;
}

// `value` must have the very type that the header gives for the attribute.
void set(const auto& setter, const auto& object, auto attribute, const auto& value) {
  check_status(setter(object.get(), attribute, static_cast<const void*>(&value), sizeof value),
               "matmul");
}

LtOwned<cublasLtMatrixLayout_t> make_layout(const LtMatrix& matrix, std::int32_t batch) {
  cublasLtMatrixLayout_t made = nullptr;
  check_status(lt().cublasLtMatrixLayoutCreate(&made, data_type(matrix.dtype), matrix.rows,
                                               matrix.columns, matrix.leading),
               "matmul");
  LtOwned<cublasLtMatrixLayout_t> layout(made);
  const auto setter = lt().cublasLtMatrixLayoutSetAttribute;
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  return layout;
}

LtOwned<cublasLtMatmulDesc_t> describe(const LtProblem& problem, DType scale) {
  cublasLtMatmulDesc_t made = nullptr;
  check_status(lt().cublasLtMatmulDescCreate(
                   &made, compute_type(problem.a.dtype, problem.allow_tf32), data_type(scale)),
               "matmul");
  LtOwned<cublasLtMatmulDesc_t> description(made);
  const auto setter = lt().cublasLtMatmulDescSetAttribute;
  set(setter, description, CUBLASLT_MATMUL_DESC_TRANSA,
      problem.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(setter, description, CUBLASLT_MATMUL_DESC_TRANSB,
      problem.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(setter, description, CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue);
  set(setter, description, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, problem.aux_leading);
  if (problem.extra_alignments[0] != 0)
    set(setter, description, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, data_type(problem.side));
  if (problem.extra_alignments[1] != 0 && (problem.epilogue & CUBLASLT_EPILOGUE_GELU) != 0 &&
      problem.side != problem.d.dtype) {
    set(setter, description, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, data_type(problem.side));
  }
  return description;
}

LtOwned<cublasLtMatmulPreference_t> preference_for(const LtProblem& problem) {
  cublasLtMatmulPreference_t made = nullptr;
  check_status(lt().cublasLtMatmulPreferenceCreate(&made), "matmul");
  LtOwned<cublasLtMatmulPreference_t> preference(made);
  const auto setter = lt().cublasLtMatmulPreferenceSetAttribute;
  set(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_size});
  // The other ways to add the parts of a split product round each to the output's dtype.
  set(setter, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.a.alignment);
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.b.alignment);
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.c.alignment);
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.d.alignment);
  return preference;
}

}  // namespace

void load_cublaslt() { lt(); }

void LtDestroyer::operator()(cublasLtHandle_t handle) const { lt().cublasLtDestroy(handle); }
void LtDestroyer::operator()(cublasLtMatmulDesc_t description) const {
  lt().cublasLtMatmulDescDestroy(description);
}
void LtDestroyer::operator()(cublasLtMatrixLayout_t layout) const {
  lt().cublasLtMatrixLayoutDestroy(layout);
}
void LtDestroyer::operator()(cublasLtMatmulPreference_t preference) const {
  lt().cublasLtMatmulPreferenceDestroy(preference);
}

LtOwned<cublasLtHandle_t> make_lt_handle() {
  cublasLtHandle_t handle = nullptr;
  check_status(lt().cublasLtCreate(&handle), "start");
  return LtOwned<cublasLtHandle_t>(handle);
}

LtPlan::LtPlan(cublasLtHandle_t handle, const LtProblem& problem)
    : handle_(handle),
      scale_(accumulator_of(problem.a.dtype)),
      description_(describe(problem, scale_)),
      layouts_{make_layout(problem.a, problem.batch), make_layout(problem.b, problem.batch),
               make_layout(problem.c, problem.batch), make_layout(problem.d, problem.batch)} {
  // The heuristic reads these addresses for their alignment alone.
  std::array<void*, 6> extras{};
  std::ranges::transform(problem.extra_alignments, extras.begin(), [](std::uintptr_t alignment) {
    return reinterpret_cast<void*>(alignment);
  });
  point_at(extras);
  const cublasStatus_t status = lt().cublasLtMatmulAlgoGetHeuristic(
      handle, description_.get(), layouts_[0].get(), layouts_[1].get(), layouts_[2].get(),
      layouts_[3].get(), preference_for(problem).get(), 1, &choice_, &found_);
  // It has both of these names for a combination that it does not serve.
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) {
    found_ = 0;
  } else {
    check_status(status, "matmul");
  }
}

void LtPlan::point_at(const std::array<void*, 6>& extras) const {
  constexpr std::array attributes{
      CUBLASLT_MATMUL_DESC_BIAS_POINTER,    CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
      CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
      CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, CUBLASLT_MATMUL_DESC_AMAX_D_POINTER};
  for (std::size_t i = 0; i < extras.size(); ++i) {
    if (extras[i] != nullptr)
      set(lt().cublasLtMatmulDescSetAttribute, description_, attributes[i], extras[i]);
  }
}

void LtPlan::run(const LtArguments& arguments, const Call& call) const {
  point_at(arguments.extras);
  double alpha = 0;  // Either type fits here.
  double beta = 0;
  Internals::store(arguments.alpha, scale_, &alpha);
  Internals::store(arguments.beta, scale_, &beta);
  CUstream stream = stream_of(call).handle();
  const Temporary workspace(stream, choice_.workspaceSize);
  check_status(lt().cublasLtMatmul(handle_, description_.get(), &alpha, arguments.a,
                                   layouts_[0].get(), arguments.b, layouts_[1].get(), &beta,
                                   arguments.c, layouts_[2].get(), arguments.d, layouts_[3].get(),
                                   &choice_.algo, workspace.get(), choice_.workspaceSize, stream),
               "matmul");
}

}  // namespace outlive::detail::cuda
