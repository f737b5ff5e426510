#include "backend/cpu/blas.hpp"
#include "backend/cpu/libraries.hpp"
#include "backend/cpu/stream.hpp"
#include "backend/cpu/tensor/kernels.hpp"

namespace outlive::detail::cpu {
namespace {

// Runs on a stream's thread.
class Executor final : public tensors::Executor {
 protected:
  std::shared_ptr<void> allocate(std::int64_t bytes) override {
    return std::make_unique_for_overwrite<std::byte[]>(static_cast<std::size_t>(bytes));
  }

 private:
  void convert(const View& from, const View& to) override { cast_now(from, to); }
  void map(tensors::Map map) override { map_now(map); }
  void fold(tensors::Fold fold) override { fold_now(fold); }
  void multiply(const blas::Gemm& product, const tensors::Step& /*step*/) override {
    multiply_now(product);
  }
};

class TensorActor final : public Serves<TensorActor, tensor::Einsum, tensor::Permute,
                                        tensor::Reduce, tensor::Elementwise> {
 public:
  TensorActor() { open_blas_library(); }

  void run(const tensor::Einsum& command, const Call& call) {
    ThreadStream::run(
        call, [command, plan = plans_.get(command, call)] { Executor().run(command, *plan); });
  }

  static void run(const auto& command, const Call& call) {
    ThreadStream::run(call, [command] { Executor().run(command); });
  }

 private:
  tensors::Plans plans_{tensors::Products::of_matrices};
};

}  // namespace

std::unique_ptr<LibraryActor> start_tensor() { return std::make_unique<TensorActor>(); }

}  // namespace outlive::detail::cpu
