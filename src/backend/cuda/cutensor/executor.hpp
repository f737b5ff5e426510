#pragma once

#include "backend/cuda/cutensor/plan.hpp"
#include "backend/cuda/memory.hpp"
#include "backend/cuda/tensor/executor.hpp"

namespace outlive::detail::cuda {

struct CutensorResources {
  explicit CutensorResources(const Boot& boot);

  MemoryActor memory;
  CutensorOwned<cutensorHandle_t, &Cutensor::cutensorDestroy> handle;

  // Enough for all steps of the longest einsum, which are prepared together.
  PlanCache<CutensorProblem, CutensorPlan> plans{4 * tensor::max_operands};
};

class CutensorExecutor final : public TensorExecutor {
 public:
  CutensorExecutor(CutensorResources& resources, const Call& call, TensorPass pass)
      : TensorExecutor(call, pass), resources_(resources) {}

 private:
  // An operand, or a dense stand-in where cuTENSOR cannot take its strides.
  struct Shown {
    View view;
    CutensorLayout layout;
    std::shared_ptr<void> memory{};
  };

  void convert(const View& from, const View& to) override;
  void map(tensors::Map map) override;
  void fold(tensors::Fold fold) override;
  void multiply(const blas::Gemm& product, const tensors::Step& step) override;

  Shown show(const View& view, const Shape& labels, Access access);
  void finish(const Shown& output, const View& original);
  void permute(const Shown& from, const Scalar& factor, const Shown& to);
  void issue(const CutensorProblem& problem, const std::vector<const void*>& inputs,
             const std::vector<Scalar>& factors, const Shown& output);

  CutensorResources& resources_;
};

}  // namespace outlive::detail::cuda
