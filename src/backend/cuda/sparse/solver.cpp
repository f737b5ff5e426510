#include "backend/cuda/sparse/solver.hpp"

namespace outlive::detail::cuda {

TriangularSolver::Analysis::Analysis(const TriangularSolve& command, std::int64_t width)
    : entries(command.a.layout.entries * size_of(command.x.dtype())) {
  const Cusparse& api = cusparse();
  matrix = describe_csr(command.a, entries.get());
  cusparseFillMode_t fill = command.triangle == blas::Triangle::lower ? CUSPARSE_FILL_MODE_LOWER
                                                                      : CUSPARSE_FILL_MODE_UPPER;
  cusparseDiagType_t diagonal =
      command.unit_diagonal ? CUSPARSE_DIAG_TYPE_UNIT : CUSPARSE_DIAG_TYPE_NON_UNIT;
  check(api.cusparseSpMatSetAttribute(matrix.get(), CUSPARSE_SPMAT_FILL_MODE, &fill, sizeof fill),
        "choose a triangle");
  check(api.cusparseSpMatSetAttribute(matrix.get(), CUSPARSE_SPMAT_DIAG_TYPE, &diagonal,
                                      sizeof diagonal),
        "choose a diagonal");
  if (width == 1) {
    cusparseSpSVDescr_t made = nullptr;
    check(api.cusparseSpSV_createDescr(&made), "begin an analysis");
    of_vector.reset(made);
  } else {
    cusparseSpSMDescr_t made = nullptr;
    check(api.cusparseSpSM_createDescr(&made), "begin an analysis");
    of_matrix.reset(made);
  }
}

template <class... Arguments>
void TriangularSolver::Analysis::prepare(auto measure, auto analyse, Arguments... arguments) {
  std::size_t size = 0;
  check(measure(arguments..., &size), "size the workspace of a solve");
  auto fresh = std::make_unique<PlanMemory>(size);
  check(analyse(arguments..., fresh->get()), "analyse a triangle");
  workspace = std::move(fresh);
}

// cuSPARSE divides by whatever is there.
void TriangularSolver::check_diagonal(const SparseOperand& a, const Call& call) {
  const Array word(call, DType::i64, {1});
  tools_.memory.run(Fill{word.view, 0}, call);
  tools_.kernel.launch(
      call, a.layout.rows,
      SparseTask{.kind = SparseTask::Kind::inspect,
                 .type = math_type(a.values.dtype()),
                 .a = in_memory(a),
                 .singular_row = static_cast<unsigned long long*>(word.memory.get())});
  status_.check(call, word.view, singular_triangle);
}

void TriangularSolver::run(const TriangularSolve& command, const Call& call) {
  const SparseOperand& a = command.a;
  if (!command.unit_diagonal && (!a.layout.full_diagonal || command.x.size() == 0)) {
    return check_diagonal(a, call);
  }
  if (a.layout.entries == 0 || command.x.size() == 0) {
    return tools_.memory.run(Copy{command.b, command.x}, call);
  }
  const DType dtype = a.values.dtype();
  const View input = as_matrix(command.b);
  const View output = as_matrix(command.x);
  const std::int64_t width = output.shape()[1];
  const bool by_columns = is_column_major(input) && is_column_major(output);
  const Key key{&call.stream,     a.layout.id,          dtype, width, by_columns,
                command.triangle, command.unit_diagonal};
  std::unique_ptr<Analysis>& kept = analyses_.get(key, [&] {
    call.before_blocking();
    return std::unique_ptr<Analysis>();
  });
  const bool analysed = kept && kept->workspace;
  if (!analysed) {
    if (!may_synchronize(call)) return;
    kept = std::make_unique<Analysis>(command, width);
  }
  Analysis& analysis = *kept;

  if (!command.unit_diagonal) check_diagonal(a, call);
  void* const entries = analysis.entries.get();
  tools_.move_entries(call, SparseTask::Kind::gather, a,
                      view_at(entries, dtype, {a.layout.entries}));
  const StagedCoefficient one(tools_.memory, call, dtype, 1.0, false);
  const StagedDense b(tools_, call, input, Access::read, by_columns);
  const StagedDense x(tools_, call, output, Access::write, by_columns);
  cusparseHandle_t handle = tools_.handle.on(call, false);
  const Cusparse& api = cusparse();
  const auto solve = [&](auto measure, auto analyse, const auto& renew, auto compute,
                         auto... arguments) {
    if (analysed) {
      check(renew(), "renew the values of an analysis");
    } else {
      analysis.prepare(measure, analyse, arguments...);
    }
    check(compute(arguments...), "solve");
  };
  constexpr cusparseOperation_t as_is = CUSPARSE_OPERATION_NON_TRANSPOSE;
  if (auto* const state = analysis.of_vector.get()) {
    const auto renew = [&] {
      return api.cusparseSpSV_updateMatrix(handle, state, entries, CUSPARSE_SPSV_UPDATE_GENERAL);
    };
    solve(api.cusparseSpSV_bufferSize, api.cusparseSpSV_analysis, renew, api.cusparseSpSV_solve,
          handle, as_is, one.get(), analysis.matrix.get(), b.vector().get(), x.vector().get(),
          data_type(dtype), CUSPARSE_SPSV_ALG_DEFAULT, state);
  } else {
    const auto renew = [&] {
      return api.cusparseSpSM_updateMatrix(handle, analysis.of_matrix.get(), entries,
                                           CUSPARSE_SPSM_UPDATE_GENERAL);
    };
    solve(api.cusparseSpSM_bufferSize, api.cusparseSpSM_analysis, renew, api.cusparseSpSM_solve,
          handle, as_is, as_is, one.get(), analysis.matrix.get(), b.matrix().get(),
          x.matrix().get(), data_type(dtype), CUSPARSE_SPSM_ALG_DEFAULT, analysis.of_matrix.get());
  }
  x.finish();
}

}  // namespace outlive::detail::cuda
