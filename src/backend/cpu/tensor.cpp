#include "backend/cpu/blas.hpp"
#include "backend/cpu/stream.hpp"
#include "backend/cpu/strided/runner.hpp"
#include "backend/tensor/decomposed.hpp"

namespace outlive::detail::cpu {
namespace {

class TensorActor final : public Serves<TensorActor, tensor::Einsum, tensor::Permute,
                                        tensor::Reduce, tensor::Elementwise> {
 public:
  explicit TensorActor(StridedKernels& kernels) : kernels_(kernels) { open_blas_library(); }

  void run(const tensor::Einsum& command, const Call& call) {
    ThreadStream::run(call, [command, &kernels = kernels_, limited = call.limited,
                             plan = plans_.get(command, call)] {
      CpuRunner runner(kernels, limited);
      tensors::Decomposed(runner).run(command, *plan);
    });
  }

  void run(const auto& command, const Call& call) {
    ThreadStream::run(call, [command, &kernels = kernels_, limited = call.limited] {
      CpuRunner runner(kernels, limited);
      tensors::Decomposed(runner).run(command);
    });
  }

 private:
  StridedKernels& kernels_;
  tensors::Plans plans_{tensors::Products::of_matrices};
};

}  // namespace

std::unique_ptr<LibraryActor> start_tensor(StridedKernels& kernels) {
  return std::make_unique<TensorActor>(kernels);
}

}  // namespace outlive::detail::cpu
