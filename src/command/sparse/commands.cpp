#include "command/sparse/commands.hpp"

#include "command/recorder.hpp"
#include "core/format.hpp"
#include "core/sparse_pattern.hpp"

namespace outlive::detail {
namespace {

// With no pattern it has no indices, which the recorder refuses by name.
SparseOperand operand_of(const sparse::Matrix& matrix) {
  const auto& pattern = SealedPattern::behind(matrix.pattern);
  if (!pattern) return {};
  return {pattern->host.layout, pattern->indices, matrix.values};
}

void check_values(const Recorder& recorder, const char* name, const SparseOperand& operand,
                  DType dtype) {
  recorder.require_served(dtype);
  recorder.require(name, operand.values, dtype, {operand.layout.values});
}

void check_shape(const Recorder& recorder, const char* name, const SparseOperand& operand,
                 const Shape& shape) {
  if (operand.layout.shape() != shape) {
    refuse("{}: to suit the other operands, {} must be {}, not {}", recorder.name(), name, shape,
           operand.layout.shape());
  }
}

// Only for its SpMV can cuSPARSE be trusted to count in 64 bits throughout.
void check_cusparse_limit(const Recorder& recorder,
                          std::initializer_list<std::pair<const char*, std::int64_t>> sizes) {
  for (const auto& [name, size] : sizes) {
    if (recorder.backend() == Backend::cuda && size > INT32_MAX) {
      raise(ErrorKind::unsupported,
            "{}: on the cuda backend, {} must have under 2^31 elements, not {}", recorder.name(),
            name, size);
    }
  }
}

}  // namespace

View as_matrix(const View& view) {
  if (view.rank() == 2) return view;
  return Internals::make_view(Internals::allocation(view), Internals::offset(view), view.dtype(),
                              {view.size(), 1}, {view.strides()[0], 1});
}

void Definition<Spmv>::check(const Recorder& recorder, const Spmv& command) {
  const DType dtype = command.a.values.dtype();
  const BlasChecks checks(recorder, command.a.values);
  check_values(recorder, "a.values", command.a, dtype);
  recorder.require("x", command.b, dtype, {command.a.layout.columns});
  recorder.require("y", command.c, dtype, {command.a.layout.rows});
  checks.coefficient("alpha", command.alpha);
  checks.coefficient("beta", command.beta);
}

void Definition<Spmm>::check(const Recorder& recorder, const Spmm& command) {
  const auto& [a, b, c, alpha, beta] = command;
  const DType dtype = a.values.dtype();
  const BlasChecks checks(recorder, a.values);
  const std::int64_t width = checks.extent("b", b, 2, 1);
  check_values(recorder, "a.values", a, dtype);
  recorder.require("b", b, dtype, {a.layout.columns, width});
  recorder.require("c", c, dtype, {a.layout.rows, width});
  checks.coefficient("alpha", alpha);
  checks.coefficient("beta", beta);
}

void Definition<Spgemm>::check(const Recorder& recorder, const Spgemm& command) {
  const auto& [a, b, c] = command;
  check_values(recorder, "a.values", a, a.values.dtype());
  check_values(recorder, "b.values", b, a.values.dtype());
  check_values(recorder, "c.values", c, a.values.dtype());
  check_shape(recorder, "b", b, {a.layout.columns, b.layout.columns});
  check_shape(recorder, "c", c, {a.layout.rows, b.layout.columns});
}

void Definition<Sddmm>::check(const Recorder& recorder, const Sddmm& command) {
  const auto& [a, b, c, alpha, beta] = command;
  const DType dtype = c.values.dtype();
  const BlasChecks checks(recorder, c.values);
  const std::int64_t depth = checks.extent("a", a, 2, 1);
  check_values(recorder, "c.values", c, dtype);
  recorder.require("a", a, dtype, {c.layout.rows, depth});
  recorder.require("b", b, dtype, {depth, c.layout.columns});
  checks.coefficient("alpha", alpha);
  checks.coefficient("beta", beta);
  check_cusparse_limit(recorder, {{"a", a.size()}, {"b", b.size()}, {"c", c.layout.entries}});
}

void Definition<TriangularSolve>::check(const Recorder& recorder, const TriangularSolve& command) {
  const auto& [a, b, x, triangle, unit_diagonal] = command;
  const DType dtype = a.values.dtype();
  const std::int64_t rows = a.layout.rows;
  check_values(recorder, "a.values", a, dtype);
  if (a.layout.columns != rows) {
    refuse("{}: a must be square, not {}", recorder.name(), a.layout.shape());
  }
  recorder.require("b", b, dtype, b.rank() == 2 ? Shape{rows, b.shape()[1]} : Shape{rows});
  recorder.require("x", x, dtype, b.shape());
  recorder.require_known("triangle", triangle, blas::Triangle::upper);
  check_cusparse_limit(recorder, {{"a", a.layout.entries}, {"b", b.size()}});
}

void Definition<ToDense>::check(const Recorder& recorder, const ToDense& command) {
  const auto& [from, to] = command;
  check_values(recorder, "from.values", from, from.values.dtype());
  recorder.require("to", to, from.values.dtype(), from.layout.shape());
}

void Definition<FromDense>::check(const Recorder& recorder, const FromDense& command) {
  const auto& [from, to] = command;
  check_values(recorder, "to.values", to, to.values.dtype());
  recorder.require("from", from, to.values.dtype(), to.layout.shape());
}

void record(Program& program, const sparse::Spmv& command) {
  const auto& [a, x, y, alpha, beta] = command;
  record_defined(program, Spmv{{operand_of(a), x, y, alpha, beta}});
}

void record(Program& program, const sparse::Spmm& command) {
  const auto& [a, b, c, alpha, beta] = command;
  record_defined(program, Spmm{operand_of(a), b, c, alpha, beta});
}

void record(Program& program, const sparse::Spgemm& command) {
  const auto& [a, b, c] = command;
  record_defined(program, Spgemm{operand_of(a), operand_of(b), operand_of(c)});
}

void record(Program& program, const sparse::Sddmm& command) {
  const auto& [a, b, c, alpha, beta] = command;
  record_defined(program, Sddmm{a, b, operand_of(c), alpha, beta});
}

void record(Program& program, const sparse::TriangularSolve& command) {
  const auto& [a, b, x, triangle, unit_diagonal] = command;
  record_defined(program, TriangularSolve{operand_of(a), b, x, triangle, unit_diagonal});
}

void record(Program& program, const sparse::ToDense& command) {
  record_defined(program, ToDense{operand_of(command.from), command.to});
}

void record(Program& program, const sparse::FromDense& command) {
  record_defined(program, FromDense{command.from, operand_of(command.to)});
}

}  // namespace outlive::detail
