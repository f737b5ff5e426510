#pragma once

#include "backend/cuda/cutensor/plan.hpp"
#include "backend/cuda/runner.hpp"
#include "backend/tensor/executor.hpp"

namespace outlive::detail::cuda {

struct CutensorResources {
  explicit CutensorResources(const Boot& boot);

  RunnerTools tools;
  CutensorOwned<cutensorHandle_t, &Cutensor::cutensorDestroy> handle;

  // Enough for all steps of the longest einsum, which are prepared together.
  PlanCache<CutensorProblem, CutensorPlan> plans{4 * tensor::max_operands};
};

class CutensorExecutor final : public tensors::Executor {
 public:
  CutensorExecutor(CutensorResources& resources, CudaRunner& runner)
      : Executor(runner), resources_(resources), cuda_(runner) {}

 private:
  // An operand, or a dense stand-in where cuTENSOR cannot take its strides.
  struct Shown {
    View view;
    CutensorLayout layout;
    std::shared_ptr<void> memory{};
  };

  void map(tensors::Map map) override;
  void fold(tensors::Fold fold) override;
  void multiply(const blas::Gemm& product, const tensors::Step& step) override;

  Shown show(const View& view, const Shape& labels, Access access);
  void finish(const Shown& output, const View& original);
  void permute(const Shown& from, const Scalar& factor, const Shown& to);
  void issue(const CutensorProblem& problem, const std::vector<const void*>& inputs,
             const std::vector<Scalar>& factors, const Shown& output);

  CutensorResources& resources_;
  CudaRunner& cuda_;
};

}  // namespace outlive::detail::cuda
