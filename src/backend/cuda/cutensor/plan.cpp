#include "backend/cuda/cutensor/plan.hpp"

#include "backend/cuda/staging.hpp"
#include "backend/strides.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

using Kind = CutensorProblem::Kind;
using Described =
    CutensorOwned<cutensorTensorDescriptor_t, &Cutensor::cutensorDestroyTensorDescriptor>;
using Operation =
    CutensorOwned<cutensorOperationDescriptor_t, &Cutensor::cutensorDestroyOperationDescriptor>;
using Preference =
    CutensorOwned<cutensorPlanPreference_t, &Cutensor::cutensorDestroyPlanPreference>;

Described describe(cutensorHandle_t handle, DType dtype, const CutensorLayout& layout) {
  cutensorTensorDescriptor_t made = nullptr;
  check_status(
      cutensor().cutensorCreateTensorDescriptor(
          handle, &made, static_cast<std::uint32_t>(layout.extents.size()), layout.extents.begin(),
          layout.strides.begin(), data_type(dtype), layout.alignment),
      text("describe {} of {} with strides {}", layout.extents, dtype, layout.strides));
  return Described(made);
}

cutensorOperator_t operator_for(tensor::Operation operation) {
  constexpr std::array all{CUTENSOR_OP_ADD, CUTENSOR_OP_MUL, CUTENSOR_OP_MAX, CUTENSOR_OP_MIN};
  return all[static_cast<std::size_t>(operation)];
}

cutensorComputeDescriptor_t precision_of(const CutensorProblem& problem) {
  if (real_of(problem.dtype) == DType::f64) return cutensor().in_f64;
  const bool tf32 = problem.allow_tf32 && real_of(problem.dtype) == DType::f32;
  return tf32 ? cutensor().in_tf32 : cutensor().in_f32;
}

// `a` and `b` describe the first and the last of the problem's inputs, and `d` its output.
Operation describe(cutensorHandle_t handle, const CutensorProblem& problem,
                   cutensorTensorDescriptor_t a, cutensorTensorDescriptor_t b,
                   cutensorTensorDescriptor_t d) {
  const Cutensor& api = cutensor();
  const std::int32_t* in_a = problem.inputs.front().modes.data();
  const std::int32_t* in_b = problem.inputs.back().modes.data();
  const std::int32_t* in_d = problem.output.modes.data();
  const cutensorOperator_t same = CUTENSOR_OP_IDENTITY;
  const cutensorOperator_t first = operator_for(problem.operations[0]);
  const cutensorOperator_t second = operator_for(problem.operations[1]);
  cutensorComputeDescriptor_t precision = precision_of(problem);
  cutensorOperationDescriptor_t made = nullptr;
  const auto create = [&] {
    switch (problem.kind) {
      case Kind::permutation:
        return api.cutensorCreatePermutation(handle, &made, a, in_a, same, d, in_d, precision);
      case Kind::binary:
        return api.cutensorCreateElementwiseBinary(handle, &made, a, in_a, same, d, in_d, same, d,
                                                   in_d, first, precision);
      case Kind::trinary:
        return api.cutensorCreateElementwiseTrinary(handle, &made, a, in_a, same, b, in_b, same, d,
                                                    in_d, same, d, in_d, first, second, precision);
      case Kind::reduction:
        return api.cutensorCreateReduction(handle, &made, a, in_a, same, d, in_d, same, d, in_d,
                                           first, precision);
      default:
        return api.cutensorCreateContraction(handle, &made, a, in_a, same, b, in_b, same, d, in_d,
                                             same, d, in_d, precision);
    }
  };
  check_status(create(), text("describe an operation on {}", problem.dtype));
  return Operation(made);
}

DType dtype_of_factors(cutensorHandle_t handle, const Operation& operation) {
  cudaDataType_t type{};
  check_status(
      cutensor().cutensorOperationDescriptorGetAttribute(
          handle, operation.get(), CUTENSOR_OPERATION_DESCRIPTOR_SCALAR_TYPE, &type, sizeof type),
      "find the type of the coefficients");
  for (const DType dtype :
       {DType::f64, DType::f32, DType::f16, DType::bf16, DType::complex64, DType::complex128}) {
    if (data_type(dtype) == type) return dtype;
  }
  raise(ErrorKind::library_error, "cuTENSOR asks for coefficients of cudaDataType {}",
        static_cast<int>(type));
}

}  // namespace

CutensorLayout::CutensorLayout(const View& view, const Shape& labels)
    : alignment(static_cast<std::uint32_t>(alignment_of(view))) {
  const Shape order = memory_order(view);
  for (std::size_t i = order.size(); i-- > 0;) {
    const std::int64_t axis = order[i];
    if (view.shape()[axis] == 1) continue;
    modes[extents.size()] = static_cast<std::int32_t>(labels[axis]);
    extents.push_back(view.shape()[axis]);
    strides.push_back(view.strides()[axis]);
  }
}

bool CutensorLayout::acceptable() const {
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (strides[axis] < (axis == 0 ? 1 : strides[axis - 1] * extents[axis - 1])) return false;
  }
  return true;
}

CutensorPlan::CutensorPlan(cutensorHandle_t handle, const CutensorProblem& problem)
    : handle_(handle), kind_(problem.kind) {
  const Cutensor& api = cutensor();
  const Described a = describe(handle, problem.dtype, problem.inputs.front());
  const Described b = describe(handle, problem.dtype, problem.inputs.back());
  const Described d = describe(handle, problem.dtype, problem.output);
  const Operation operation = describe(handle, problem, a.get(), b.get(), d.get());
  factor_dtype_ = dtype_of_factors(handle, operation);

  // No timed tuning, which would not repeat, and no compiling, which a capture does not allow.
  cutensorPlanPreference_t preference = nullptr;
  check_status(api.cutensorCreatePlanPreference(handle, &preference, CUTENSOR_ALGO_DEFAULT,
                                                CUTENSOR_JIT_MODE_NONE),
               "plan");
  const Preference owned(preference);
  std::uint64_t limit = 0;
  if (kind_ == Kind::reduction || kind_ == Kind::contraction) {
    check_status(api.cutensorEstimateWorkspaceSize(handle, operation.get(), preference,
                                                   CUTENSOR_WORKSPACE_DEFAULT, &limit),
                 "estimate a workspace");
  }
  cutensorPlan_t plan = nullptr;
  check_status(api.cutensorCreatePlan(handle, &plan, operation.get(), preference, limit),
               text("plan an output of {} of {}", problem.output.extents, problem.dtype));
  plan_.reset(plan);
  if (limit == 0) return;
  check_status(api.cutensorPlanGetAttribute(handle, plan, CUTENSOR_PLAN_REQUIRED_WORKSPACE,
                                            &workspace_size_, sizeof workspace_size_),
               "size a workspace");
}

// cuTENSOR does not say that a plan may go while its work is in flight.
CutensorPlan::~CutensorPlan() { await_all_streams(); }

void CutensorPlan::run(std::span<const void* const> inputs, std::span<const Scalar> factors,
                       void* output, CUstream stream) const {
  const Cutensor& api = cutensor();
  alignas(16) std::byte numbers[3][16]{};
  for (std::size_t i = 0; i < factors.size(); ++i) {
    Internals::store(factors[i], factor_dtype_, numbers[i]);
  }
  const Temporary workspace(stream, workspace_size_);  // Aligned to the 256 bytes that it asks for.
  const auto issue = [&, plan = plan_.get()] {
    switch (kind_) {
      case Kind::permutation:
        return api.cutensorPermute(handle_, plan, numbers[0], inputs[0], output, stream);
      case Kind::binary:
        return api.cutensorElementwiseBinaryExecute(handle_, plan, numbers[0], inputs[0],
                                                    numbers[1], inputs[1], output, stream);
      case Kind::trinary:
        return api.cutensorElementwiseTrinaryExecute(handle_, plan, numbers[0], inputs[0],
                                                     numbers[1], inputs[1], numbers[2], inputs[2],
                                                     output, stream);
      case Kind::reduction:
        return api.cutensorReduce(handle_, plan, numbers[0], inputs[0], numbers[1], inputs[1],
                                  output, workspace.get(), workspace_size_, stream);
      default:
        return api.cutensorContract(handle_, plan, numbers[0], inputs[0], inputs[1], numbers[1],
                                    inputs[2], output, workspace.get(), workspace_size_, stream);
    }
  };
  check_status(issue(), "run a plan");
}

}  // namespace outlive::detail::cuda
