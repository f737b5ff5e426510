#pragma once

// Operands in the form that cuSPARSE is shown: canonical CSR, contiguous and aligned.

#include "backend/cuda/kernels/sparse.hpp"
#include "backend/cuda/sparse/cusparse.hpp"
#include "backend/cuda/staging.hpp"
#include "backend/sparse_operands.hpp"

namespace outlive::detail::cuda {

// What all sparse commands share.
struct SparseTools {
  explicit SparseTools(const Boot& boot)
      : memory(boot), kernel(boot, own_source("sparse.cuh", "run_sparse_task")) {}

  // A task with a thread for each entry of `matrix`.
  void move_entries(const Call& call, SparseTask::Kind kind, const SparseOperand& matrix,
                    const View& dense);

  // All that is left of a product with no terms.
  void scale(const Call& call, const View& output, const blas::Coefficient& beta);

  MemoryActor memory;
  OwnKernel kernel;
  CusparseHandle handle;
};

// One value for each entry: the matrix's own if they will do, or else a stand-in.
class StagedEntries {
 public:
  StagedEntries(SparseTools& tools, const Call& call, const SparseOperand& matrix, Access access);

  const View& view() const { return stand_in_ ? stand_in_->view : matrix_.values; }
  void finish() const;

 private:
  SparseTools& tools_;
  const Call& call_;
  const SparseOperand& matrix_;
  std::optional<Array> stand_in_;
};

inline bool is_column_major(const View& matrix) {
  return !matrix.contiguous() && matrix.transpose().contiguous();
}

class StagedDense : public Staged {
 public:
  StagedDense(SparseTools& tools, const Call& call, const View& matrix, Access access,
              bool column_major);

  MatrixDescriptor matrix() const { return describe_matrix(view(), column_major_); }
  VectorDescriptor vector() const { return describe_vector(view()); }

 private:
  bool column_major_;
};

}  // namespace outlive::detail::cuda
