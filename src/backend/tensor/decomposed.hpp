#pragma once

#include "backend/tensor/executor.hpp"

namespace outlive::detail::tensors {

// Outlive's own provider, on either backend: generated maps and reductions, and BLAS's products.
class Decomposed final : public Executor {
 public:
  using Executor::Executor;

 private:
  void map(Map map) override;
  void fold(Fold fold) override;
  void multiply(const blas::Gemm& product, const Step& /*step*/) override {
    runner().multiply(product);
  }
};

}  // namespace outlive::detail::tensors
