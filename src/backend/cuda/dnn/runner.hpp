#pragma once

#include "backend/cuda/dnn/cudnn.hpp"
#include "backend/cuda/runner.hpp"
#include "backend/dnn/lowering.hpp"

namespace outlive::detail::cuda {

// What the actor keeps between commands. cuDNN starts when a command first needs it.
struct DnnTools : RunnerTools {
  explicit DnnTools(const Boot& of)
      : RunnerTools(of),
        generation(attribute(of.ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)),
        repairs(of, "attention_repair.cuh") {}

  int generation;
  OwnKernels repairs;
  CudnnPlans plans;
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

// It adds the steps that only convolution and attention have.
class DnnRunner final : public CudaRunner {
 public:
  DnnRunner(DnnTools& tools, const Call& call, RunnerPass pass)
      : CudaRunner(tools, call, pass), dnn_(tools) {}

  // The major number of the card's compute capability.
  int generation() const { return dnn_.generation; }

  bool cudnn_serves(const CudnnKey& key) { return !dnn_.plans.get(call(), key).refusal(); }
  void run_graph(Opcode opcode, const CudnnCall& graph);
  void repair(const neural::Repair& repair, DType dtype);

 private:
  DnnTools& dnn_;
};

void lower(DnnRunner& runner, const neural::Convolving& command);
void lower(DnnRunner& runner, const neural::Attending& attention);

}  // namespace outlive::detail::cuda
