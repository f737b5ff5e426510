#pragma once

#include <list>

#include "backend/cuda/cublas.hpp"
#include "backend/cuda/dnn/cudnn.hpp"
#include "backend/cuda/staging.hpp"
#include "command/dnn/attention.hpp"
#include "command/dnn/convolution.hpp"
#include "command/dnn/runner.hpp"

namespace outlive::detail::cuda {

// What the actor keeps between commands. cuDNN and cuBLAS start when a command first needs them.
struct DnnTools {
  explicit DnnTools(const Boot& of)
      : boot(of),
        generation(attribute(of.ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)),
        memory(of),
        kernels(of, "dnn.cuh") {}

  const Boot& boot;
  int generation;
  MemoryActor memory;
  OwnKernels kernels;
  CudnnPlans plans;
  std::optional<CublasHandle> cublas;
};

// The tensors of a run of a cuDNN graph.
struct CudnnCall {
  void bind(CudnnKey::Port port, const View& view) {
    key.tensors[port] = {view.dtype(), view.shape(), view.strides()};
    addresses[port] = address(view);
  }

  CudnnKey key;
  CudnnAddresses addresses{};
};

// Puts each step on the stream or, if `dry`, only fetches the kernel or plan that it needs.
class DnnRunner final : public neural::Runner {
 public:
  DnnRunner(DnnTools& tools, const Call& call, bool dry) : tools_(tools), call_(call), dry_(dry) {}

  DType working(DType dtype) const override { return dtype; }
  View allocate(DType dtype, const Shape& shape) override;
  void convert(const View& from, const View& to) override;
  void fill(const View& to, std::int64_t value) override;
  void multiply(const blas::Gemm& product) override;
  void map(const neural::Map& pass, DType dtype, std::int64_t count, std::int64_t granule) override;
  void fold(const neural::Fold& pass, DType dtype, const math::dnn::Sets& sets,
            std::int64_t granule) override;

  // The major number of the card's compute capability.
  int generation() const { return tools_.generation; }

  bool cudnn_serves(const CudnnKey& key) { return !tools_.plans.get(call_, key).refusal(); }
  void run(Opcode opcode, const CudnnCall& graph);

 private:
  DnnTools& tools_;
  const Call& call_;
  bool dry_;
  std::list<Array> arrays_;
};

void lower(DnnRunner& runner, const neural::Convolving& command);
void lower(DnnRunner& runner, const neural::Attending& attention);

}  // namespace outlive::detail::cuda
