#include "backend/cuda/blaslt/problem.hpp"
#include "backend/cuda/runner.hpp"
#include "backend/cuda/staging.hpp"
#include "backend/epilogue.hpp"
#include "backend/plan_cache.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

// An input of a plain product: the view itself, or a row-major copy. bf16 holds any fp8 exactly.
class Multiplicand {
 public:
  Multiplicand(MemoryActor& memory, const Call& call, const View& original, DType dtype)
      : view_(original) {
    if (original.dtype() == dtype && fits_lt(original)) return;
    view_ =
        copy_.emplace(memory, call, original, Access::read, Staged::Needs{.dtype = dtype}).view();
  }

  const View& view() const { return view_; }

 private:
  std::optional<Staged> copy_;
  View view_;
};

class BlasLtActor final
    : public Serves<BlasLtActor, blaslt::Matmul, blaslt::InputGradient, blaslt::WeightGradient> {
 public:
  explicit BlasLtActor(const Boot& boot) : tools_(boot) {}

  void run(FusedProduct command, const Call& call) {
    // To add to its output in place, cuBLASLt may first round the product to that dtype.
    std::optional<Array> before;
    if (command.c && address(*command.c) == address(command.d) &&
        element_size(command.d.dtype()) == 2) {
      const bool by_rows = !command.d.transpose().contiguous();
      const View rows = by_rows ? command.d : command.d.transpose();
      const View& copy = before.emplace(call, rows.dtype(), rows.shape()).view;
      tools_.memory.run(Copy{rows, copy}, call);
      command.c = by_rows ? copy : copy.transpose();
    }
    if (!run_fused(command, call)) run_in_steps(command, call);
  }

 private:
  // Returns false, having done nothing, if cuBLASLt has no kernel for all of it.
  bool run_fused(const FusedProduct& command, const Call& call) {
    const auto whole = as_lt_call(command);
    if (!whole) return false;
    const LtPlan& plan = plans_.get(whole->problem, [&] {
      call.before_blocking();
      return LtPlan(handle_.get(), whole->problem);
    });
    if (!plan.has_kernel()) return false;
    if (command.d_max) tools_.memory.run(Fill{*command.d_max, 0}, call);
    plan.run(whole->arguments, call);
    return true;
  }

  void run_in_steps(const FusedProduct& command, const Call& call) {
    const DType input = is_fp8(command.a.dtype()) ? DType::bf16 : command.a.dtype();
    CudaRunner preparing(tools_, call, RunnerPass::prepare);
    run_epilogue(preparing, command, preparing.allocate(command.accumulator(), command.d.shape()));
    const Multiplicand a(tools_.memory, call, command.a, input);
    const Multiplicand b(tools_.memory, call, command.b, input);
    CudaRunner runner(tools_, call, RunnerPass::issue);
    const View product = runner.allocate(command.accumulator(), command.d.shape());
    multiply({.a = a.view(), .b = b.view(), .d = product, .allow_tf32 = command.allow_tf32}, call);
    run_epilogue(runner, command, product);
  }

  void multiply(const blaslt::Matmul& plain, const Call& call) {
    if (plain.d.size() == 0 || plain.a.size() == 0)
      return tools_.memory.run(Fill{plain.d, 0}, call);
    if (run_fused(plain, call)) return;
    raise(ErrorKind::unsupported,
          "matmul: cuBLASLt has no kernel for {} times {} of {} on this card", plain.a.shape(),
          plain.b.shape(), plain.a.dtype());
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
