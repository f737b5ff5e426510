#pragma once

// The four commands, in terms of the few operations that each provider implements.

#include <outlive/blas.hpp>

#include "backend/runner.hpp"
#include "backend/tensor/plan.hpp"
#include "command/tensor/commands.hpp"

namespace outlive::detail::tensors {

// Joins one to three scaled terms from left to right. All views have one shape.
struct Map {
  struct Term {
    View view;
    Scalar factor = 1.0;
    tensor::Operation operation = tensor::Operation::add;  // With the terms before it.
  };

  // Adds beta times what `to` holds, as the last term.
  void accumulate(const Scalar& beta) {
    updates = !is_zero(beta);
    if (updates) terms.push_back({to, beta});
  }

  std::vector<Term> terms;
  View to;
  bool updates = false;
};

// to = alpha (the input, or the product of two, reduced) + beta to. The views have one shape, but
// for an extent of 1 in `to` along each reduced axis. An empty input may have any shape.
struct Fold {
  std::vector<View> inputs;
  View to;
  tensor::Operation operation = tensor::Operation::add;
  Scalar alpha = 1.0;
  Scalar beta = 0.0;
};

// Lives for one command. No operation is given an empty output.
class Executor {
 public:
  explicit Executor(Runner& runner) : runner_(runner) {}
  virtual ~Executor() = default;

  void run(const tensor::Einsum& command, const Plan& plan);
  void run(const tensor::Permute& command);
  void run(const tensor::Reduce& command);
  void run(const tensor::Elementwise& command);

 protected:
  Runner& runner() const { return runner_; }

 private:
  virtual void map(Map map) = 0;
  virtual void fold(Fold fold) = 0;

  // `step` has the labels, for a product of tensors.
  virtual void multiply(const blas::Gemm& product, const Step& step) = 0;

  void run_widened(const tensor::Einsum& command, const Plan& plan);
  void run(const Step& step, std::vector<View> inputs, const View& to,
           const tensor::Einsum& command);

  Runner& runner_;
};

}  // namespace outlive::detail::tensors
