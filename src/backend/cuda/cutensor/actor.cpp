#include "backend/cuda/cutensor/executor.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

using tensors::ByCutensor;

class CutensorActor final
    : public Serves<CutensorActor, ByCutensor<tensor::Einsum>, ByCutensor<tensor::Permute>,
                    ByCutensor<tensor::Reduce>, ByCutensor<tensor::Elementwise>> {
 public:
  explicit CutensorActor(const Boot& boot) : resources_(boot) {}

  void run(const ByCutensor<tensor::Einsum>& command, const Call& call) {
    run_both_passes(call, command, *plans_.get(command, call));
  }

  void run(const auto& command, const Call& call) { run_both_passes(call, command); }

 private:
  void run_both_passes(const Call& call, const auto&... arguments) {
    for (const RunnerPass pass : both_passes) {
      CudaRunner runner(resources_.tools, call, pass);
      CutensorExecutor(resources_, runner).run(arguments...);
    }
  }

  CutensorResources resources_;
  tensors::Plans plans_{tensors::Products::of_tensors};
};

}  // namespace

const Cutensor& cutensor() {
  static const auto& loaded = *new Cutensor;  // Threads may outlive static objects.
  return loaded;
}

void check_status(cutensorStatus_t status, std::string_view action) {
  if (status == CUTENSOR_STATUS_SUCCESS) return;
  const std::string message =
      text("cannot {}: cuTENSOR says: {}", action, cutensor().cutensorGetErrorString(status));
  switch (status) {
    case CUTENSOR_STATUS_ALLOC_FAILED: throw Error(ErrorKind::out_of_memory, message);
    case CUTENSOR_STATUS_NOT_SUPPORTED:
    case CUTENSOR_STATUS_ARCH_MISMATCH: throw Error(ErrorKind::unsupported, message);
    case CUTENSOR_STATUS_NOT_INITIALIZED:
    case CUTENSOR_STATUS_INTERNAL_ERROR: throw BrokenHandle(message);
    default: throw Error(ErrorKind::library_error, message);
  }
}

void load_cutensor() { cutensor(); }

std::unique_ptr<LibraryActor> start_cutensor(const Boot& boot) {
  return std::make_unique<CutensorActor>(boot);
}

}  // namespace outlive::detail::cuda
