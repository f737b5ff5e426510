#include "backend/cuda/sparse/products.hpp"

namespace outlive::detail::cuda {
namespace {

// cuSPARSE repeats its bits only for a matrix that it does not transpose, and with this algorithm.
constexpr cusparseOperation_t as_is = CUSPARSE_OPERATION_NON_TRANSPOSE;
constexpr cusparseSpMVAlg_t repeatable_spmv = CUSPARSE_SPMV_CSR_ALG2;

}  // namespace

cusparseSpMatDescr_t SparseProducts::Plan::describe(const SparseOperand& operand,
                                                    const View& entries) {
  if (workspace) {
    check(cusparse().cusparseSpMatSetValues(matrix.get(), address(entries)), "set the values");
  } else {
    matrix = describe_csr(operand, address(entries));
  }
  return matrix.get();
}

template <class... Arguments>
void SparseProducts::Plan::run(const Call& call, auto measure, auto preprocess, auto compute,
                               Arguments... arguments) {
  if (!workspace) {
    std::size_t size = 0;
    check(measure(arguments..., &size), "size the workspace of a product");
    auto fresh = std::make_unique<PlanMemory>(size);
    // It reads only the pattern, which was sealed before this job was sent. But that of a
    // rehearsal may be gone.
    const auto prepare = [&] {
      check(preprocess(arguments..., fresh->get()), "prepare a product");
    };
    stream_of(call).rehearsing() ? prepare() : outside_capture(prepare);
    workspace = std::move(fresh);
  }
  check(compute(arguments..., workspace->get()), "multiply");
}

SparseProducts::Plan& SparseProducts::plan_for(const Key& key, const Call& call) {
  return plans_.get(key, [&] {
    call.before_blocking();
    return Plan();
  });
}

void SparseProducts::run(const Spmv& command, const Call& call) {
  const SparseOperand& a = command.a;
  if (command.c.size() == 0) return;
  if (a.layout.entries == 0) return tools_.scale(call, command.c, command.beta);
  const DType dtype = a.values.dtype();
  const bool on_device = command.alpha.on_device || command.beta.on_device;
  Plan& plan = plan_for({&call.stream, Opcode::spmv, a.layout.id, dtype, 1, {}, on_device}, call);

  const StagedCoefficient alpha(tools_.memory, call, dtype, command.alpha, on_device);
  const StagedCoefficient beta(tools_.memory, call, dtype, command.beta, on_device);
  const StagedEntries entries(tools_, call, a, Access::read);
  const StagedDense x(tools_, call, as_matrix(command.b), Access::read, false);
  const StagedDense y(tools_, call, as_matrix(command.c), scaled_by(command.beta), false);
  const Cusparse& api = cusparse();
  plan.run(call, api.cusparseSpMV_bufferSize, api.cusparseSpMV_preprocess, api.cusparseSpMV,
           tools_.handle.on(call, on_device), as_is, alpha.get(), plan.describe(a, entries.view()),
           x.vector().get(), beta.get(), y.vector().get(), data_type(dtype), repeatable_spmv);
  y.finish();
}

void SparseProducts::run(const Sddmm& command, const Call& call) {
  const SparseOperand& c = command.c;
  if (c.layout.entries == 0) return;
  const DType dtype = c.values.dtype();
  const std::int64_t depth = command.a.shape()[1];
  const Access access = scaled_by(command.beta);
  if (depth == 0) {
    const StagedEntries entries(tools_, call, c, access);
    tools_.scale(call, entries.view(), command.beta);
    return entries.finish();
  }
  // Where an operand has to be copied anyway, it gets the order in which the sums run.
  const std::array by_columns{is_column_major(command.a), !command.b.contiguous()};
  const bool on_device = command.alpha.on_device || command.beta.on_device;
  Plan& plan = plan_for(
      {&call.stream, Opcode::sddmm, c.layout.id, dtype, depth, by_columns, on_device}, call);

  const StagedCoefficient alpha(tools_.memory, call, dtype, command.alpha, on_device);
  const StagedCoefficient beta(tools_.memory, call, dtype, command.beta, on_device);
  const StagedDense a(tools_, call, command.a, Access::read, by_columns[0]);
  const StagedDense b(tools_, call, command.b, Access::read, by_columns[1]);
  const StagedEntries entries(tools_, call, c, access);
  // So that a NaN goes, whichever kernel cuSPARSE picks and whatever it makes of a beta of 0.
  if (!reads(access)) tools_.memory.run(Fill{entries.view(), 0}, call);
  const Cusparse& api = cusparse();
  plan.run(call, api.cusparseSDDMM_bufferSize, api.cusparseSDDMM_preprocess, api.cusparseSDDMM,
           tools_.handle.on(call, on_device), as_is, as_is, alpha.get(), a.matrix().get(),
           b.matrix().get(), beta.get(), plan.describe(c, entries.view()), data_type(dtype),
           CUSPARSE_SDDMM_ALG_DEFAULT);
  entries.finish();
}

}  // namespace outlive::detail::cuda
