#include "backend/cuda/sparse/operands.hpp"

namespace outlive::detail::cuda {
namespace {

// cuSPARSE loads words of up to this size. One alignment for all also keeps it out of plans' keys.
constexpr std::int64_t alignment = 16;

}  // namespace

void SparseTools::move_entries(const Call& call, SparseTask::Kind kind, const SparseOperand& matrix,
                               const View& dense) {
  kernel.launch(call, matrix.layout.entries,
                SparseTask{.kind = kind,
                           .type = math_type(dense.dtype()),
                           .a = in_memory(matrix),
                           .dense = strided(dense)});
}

void SparseTools::scale(const Call& call, const View& output, const blas::Coefficient& beta) {
  const StagedCoefficient factor(memory, call, output.dtype(), beta, true);
  kernel.launch(call, output.size(),
                SparseTask{.kind = SparseTask::Kind::scale,
                           .type = math_type(output.dtype()),
                           .dense = strided(output),
                           .beta = factor.get()});
}

StagedEntries::StagedEntries(SparseTools& tools, const Call& call, const SparseOperand& matrix,
                             Access access)
    : tools_(tools), call_(call), matrix_(matrix) {
  const View& values = matrix.values;
  if (matrix.layout.canonical && values.contiguous() && alignment_of(values) >= alignment) return;
  stand_in_.emplace(call, values.dtype(), Shape{matrix.layout.entries});
  if (reads(access)) tools.move_entries(call, SparseTask::Kind::gather, matrix, view());
}

void StagedEntries::finish() const {
  if (stand_in_) tools_.move_entries(call_, SparseTask::Kind::scatter, matrix_, view());
}

StagedDense::StagedDense(SparseTools& tools, const Call& call, const View& matrix, Access access,
                         bool column_major)
    : Staged(tools.memory, call, column_major ? matrix.transpose() : matrix, access,
             {.alignment = alignment}),
      column_major_(column_major) {}

}  // namespace outlive::detail::cuda
