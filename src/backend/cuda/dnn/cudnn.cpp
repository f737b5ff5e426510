#include "backend/cuda/dnn/cudnn.hpp"

#include <cudnn.h>

#include "backend/cuda/libraries.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

struct Cudnn {
  SharedLibrary runtime = toolkit_library(Toolkit::cudart);  // For cudnn-frontend.
  SharedLibrary library = toolkit_library(Toolkit::cudnn);
  OUTLIVE_IMPORT(cudnnCreate);
  OUTLIVE_IMPORT(cudnnDestroy);
  OUTLIVE_IMPORT(cudnnGetErrorString);
  OUTLIVE_IMPORT(cudnnSetStream);
};

const Cudnn& cudnn() {
  static const auto& loaded = *new Cudnn;  // Threads may outlive static objects.
  return loaded;
}

void check_cudnn(cudnnStatus_t status, std::string_view action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw BrokenHandle(
      text("cannot {}: cuDNN says: {}", action, cudnn().cudnnGetErrorString(status)));
}

}  // namespace

void load_cudnn() { cudnn(); }

void CudnnPlans::Destroyer::operator()(cudnnContext* handle) const { cudnn().cudnnDestroy(handle); }

CudnnPlans::Plan::~Plan() {
  if (!graph.refusal()) await_all_streams();  // Work in flight may run the plan's own kernels.
}

const CudnnGraph& CudnnPlans::get(const Call& call, const CudnnKey& key) {
  const auto make = [&] {
    call.before_blocking();
    if (!handle_) {
      cudnnHandle_t handle = nullptr;
      check_cudnn(cudnn().cudnnCreate(&handle), "make a handle");
      handle_.reset(handle);
    }
    check_cudnn(cudnn().cudnnSetStream(handle_.get(), stream_of(call).handle()), "set the stream");
    return Plan(handle_.get(), key);
  };
  return plans_.get(key, make).graph;
}

void CudnnPlans::run(const Call& call, std::string_view command, const CudnnGraph& graph,
                     const CudnnAddresses& addresses) {
  CUstream stream = stream_of(call).handle();
  const Temporary workspace(stream, graph.workspace_size());
  check_cudnn(cudnn().cudnnSetStream(handle_.get(), stream), "set the stream");
  if (const auto failure = graph.run(handle_.get(), addresses, workspace.get())) {
    raise(ErrorKind::library_error, "{}: cuDNN says: {}", command, *failure);
  }
}

}  // namespace outlive::detail::cuda
