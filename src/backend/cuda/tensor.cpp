#include "backend/cuda/runner.hpp"
#include "backend/tensor/decomposed.hpp"

namespace outlive::detail::cuda {
namespace {

class TensorActor final : public Serves<TensorActor, tensor::Einsum, tensor::Permute,
                                        tensor::Reduce, tensor::Elementwise> {
 public:
  explicit TensorActor(const Boot& boot) : tools_(boot) { tools_.cublas.emplace(boot.lanes); }

  void run(const tensor::Einsum& command, const Call& call) {
    run_both_passes(call, command, *plans_.get(command, call));
  }

  void run(const auto& command, const Call& call) { run_both_passes(call, command); }

 private:
  void run_both_passes(const Call& call, const auto&... arguments) {
    for (const RunnerPass pass : both_passes) {
      CudaRunner runner(tools_, call, pass);
      tensors::Decomposed(runner).run(arguments...);
    }
  }

  RunnerTools tools_;
  tensors::Plans plans_{tensors::Products::of_matrices};
};

}  // namespace

std::unique_ptr<LibraryActor> start_tensor(const Boot& boot) {
  return std::make_unique<TensorActor>(boot);
}

}  // namespace outlive::detail::cuda
