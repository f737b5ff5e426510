#include "backend/cuda/dnn/runner.hpp"

#include "core/format.hpp"

namespace outlive::detail::cuda {

void DnnRunner::run_graph(Opcode opcode, const CudnnCall& graph) {
  const CudnnGraph& plan = dnn_.plans.get(call(), graph.key);
  if (plan.refusal()) {
    raise(ErrorKind::unsupported, "{}: cuDNN has no repeatable engine for these operands: {}",
          row(opcode).name, *plan.refusal());
  }
  if (issuing()) dnn_.plans.run(call(), row(opcode).name, plan, graph.addresses);
}

void DnnRunner::repair(const neural::Repair& repair, DType dtype) {
  OwnKernel& kernel =
      dnn_.repairs.get(call(), text("repair_attention<{}, {}>", dtype, accumulator_of(dtype)));
  if (issuing()) kernel.launch(call(), repair.tasks, repair);
}

}  // namespace outlive::detail::cuda
