#include "backend/cuda/blaslt/problem.hpp"
#include "backend/cuda/runner.hpp"
#include "backend/epilogue.hpp"
#include "backend/plan_cache.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

// To add to its output in place, cuBLASLt may first round the product to that dtype.
bool adds_to_halves(const FusedProduct& command) {
  return command.c && address(*command.c) == address(command.d) &&
         element_size(command.d.dtype()) == 2;
}

// The same command, with a copy of d for its c.
FusedProduct adding_to_copy(Runner& runner, FusedProduct command) {
  const bool by_rows = !command.d.transpose().contiguous();
  const View rows = by_rows ? command.d : command.d.transpose();
  const View copy = runner.allocate(rows.dtype(), rows.shape());
  runner.convert(rows, copy);
  command.c = by_rows ? copy : copy.transpose();
  return command;
}

// An input of a plain product: the view itself, or a row-major copy. bf16 holds any fp8 exactly.
View multiplicand(Runner& runner, const View& view) {
  if (is_fp8(view.dtype())) return runner.stage(view, Access::read, {}, DType::bf16);
  return fits_lt(view) ? view : runner.stage(view, Access::read);
}

class BlasLtActor final
    : public Serves<BlasLtActor, blaslt::Matmul, blaslt::InputGradient, blaslt::WeightGradient> {
 public:
  explicit BlasLtActor(const Boot& boot) : tools_(boot) {}

  void run(const FusedProduct& command, const Call& call) {
    // One call of cuBLASLt fetches its plan before it uses the stream, and so needs no first pass.
    CudaRunner direct(tools_, call, RunnerPass::issue);
    if (!adds_to_halves(command) && run_fused(direct, command)) return;
    for (const RunnerPass pass : both_passes) {
      CudaRunner runner(tools_, call, pass);
      const FusedProduct own = adds_to_halves(command) ? adding_to_copy(runner, command) : command;
      if (!run_fused(runner, own)) run_in_steps(runner, own);
    }
  }

 private:
  // Returns false, having done nothing, if cuBLASLt has no kernel for all of it.
  bool run_fused(CudaRunner& runner, const FusedProduct& command) {
    const auto whole = as_lt_call(command);
    if (!whole) return false;
    const LtPlan& plan = plans_.get(whole->problem, [&] {
      runner.call().before_blocking();
      return LtPlan(handle_.get(), whole->problem);
    });
    if (!plan.has_kernel()) return false;
    runner.clear(command.d_max);
    if (runner.issuing()) plan.run(whole->arguments, runner.call());
    return true;
  }

  void run_in_steps(CudaRunner& runner, const FusedProduct& command) {
    const blaslt::Matmul plain{.a = multiplicand(runner, command.a),
                               .b = multiplicand(runner, command.b),
                               .d = runner.allocate(command.accumulator(), command.d.shape()),
                               .allow_tf32 = command.allow_tf32};
    if (plain.d.size() == 0 || plain.a.size() == 0) {
      runner.fill(plain.d, 0);
    } else if (!run_fused(runner, plain)) {
      raise(ErrorKind::unsupported,
            "matmul: cuBLASLt has no kernel for {} times {} of {} on this card", plain.a.shape(),
            plain.b.shape(), plain.a.dtype());
    }
    run_epilogue(runner, command, plain.d);
  }

  RunnerTools tools_;
  LtOwned<cublasLtHandle_t> handle_ = make_lt_handle();
  PlanCache<LtProblem, LtPlan> plans_{256};
};

}  // namespace

std::unique_ptr<LibraryActor> start_blaslt(const Boot& boot) {
  return std::make_unique<BlasLtActor>(boot);
}

}  // namespace outlive::detail::cuda
