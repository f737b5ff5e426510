#include <algorithm>
#include <bit>

#include "backend/cuda/sparse/products.hpp"
#include "backend/cuda/sparse/solver.hpp"

namespace outlive::detail::cuda {
namespace {

class SparseActor final
    : public Serves<SparseActor, Spmv, Spmm, Spgemm, Sddmm, TriangularSolve, ToDense, FromDense> {
 public:
  explicit SparseActor(const Boot& boot) : tools_(boot), products_(tools_), solver_(boot, tools_) {}

  void run(const Spmv& command, const Call& call) { products_.run(command, call); }
  void run(const Sddmm& command, const Call& call) { products_.run(command, call); }
  void run(const TriangularSolve& command, const Call& call) { solver_.run(command, call); }

  // cuSPARSE has one CSR algorithm that should repeat its bits, and preparing it waits for the
  // stream.
  void run(const Spmm& command, const Call& call) {
    if (command.c.size() == 0) return;
    const DType dtype = command.c.dtype();
    const StagedCoefficient alpha(tools_.memory, call, dtype, command.alpha, true);
    const StagedCoefficient beta(tools_.memory, call, dtype, command.beta, true);
    const Staged b(tools_.memory, call, command.b, Access::read);  // Its rows are read often.
    const std::int64_t lanes = (command.c.shape()[1] - 1) / SparseTask::strip + 1;
    tools_.kernel.launch(call, command.a.layout.rows * lanes,
                         SparseTask{.kind = SparseTask::Kind::spmm,
                                    .type = math_type(dtype),
                                    .lanes = lanes,
                                    .a = in_memory(command.a),
                                    .dense = strided(command.c),
                                    .input = strided(b.view()),
                                    .alpha = alpha.get(),
                                    .beta = beta.get()});
  }

  // cuSPARSE's SpGEMM finds a pattern of its own, and waits for the device to learn its size.
  void run(const Spgemm& command, const Call& call) {
    const auto& [a, b, c] = command;
    const std::int64_t mean_row = b.layout.entries / std::max<std::int64_t>(b.layout.rows, 1);
    const auto lanes = static_cast<int>(std::bit_ceil(std::min<std::uint64_t>(mean_row, 32)));
    tools_.kernel.launch(call, c.layout.rows * lanes,
                         SparseTask{.kind = SparseTask::Kind::spgemm,
                                    .type = math_type(c.values.dtype()),
                                    .lanes = lanes,
                                    .a = in_memory(a),
                                    .b = in_memory(b),
                                    .c = in_memory(c)});
  }

  void run(const ToDense& command, const Call& call) {
    tools_.memory.run(Fill{command.to, 0}, call);
    tools_.move_entries(call, SparseTask::Kind::to_dense, command.from, command.to);
  }

  void run(const FromDense& command, const Call& call) {
    tools_.move_entries(call, SparseTask::Kind::from_dense, command.to, command.from);
  }

 private:
  SparseTools tools_;
  SparseProducts products_;
  TriangularSolver solver_;
};

}  // namespace

std::unique_ptr<LibraryActor> start_sparse(const Boot& boot) {
  return std::make_unique<SparseActor>(boot);
}

}  // namespace outlive::detail::cuda
