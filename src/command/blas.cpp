#include "command/blas.hpp"

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

std::int64_t rows(const View& view) { return view.shape()[view.rank() - 2]; }
std::int64_t columns(const View& view) { return view.shape()[view.rank() - 1]; }
std::int64_t batch_size(const View& view) { return view.rank() == 3 ? view.shape()[0] : 1; }

void check_shapes(const View& a, const View& b, const View& c) {
  if ((a.rank() != 2 && a.rank() != 3) || b.rank() != a.rank() || c.rank() != a.rank()) {
    refuse("gemm: a {}, b {} and c {} must all have 2 axes, or all 3", a.shape(), b.shape(),
           c.shape());
  }
  if (columns(a) != rows(b) || batch_size(a) != batch_size(b)) {
    refuse("gemm: a {} cannot be multiplied by b {}", a.shape(), b.shape());
  }
  if (rows(c) != rows(a) || columns(c) != columns(b) || batch_size(c) != batch_size(a)) {
    refuse("gemm: a {} times b {} does not have the shape of c {}", a.shape(), b.shape(),
           c.shape());
  }
}

void check_dtypes(const blas::Gemm& command) {
  const DType input = command.a.dtype();
  const DType output = command.c.dtype();
  const bool widens = (input == DType::f16 || input == DType::bf16) && output == DType::f32;
  if (command.b.dtype() != input || (output != input && !widens)) {
    refuse("gemm: the dtypes differ: a is {}, b is {} and c is {}", input, command.b.dtype(),
           output);
  }
}

}  // namespace

void Definition<blas::Gemm>::check(const Recorder& recorder, const blas::Gemm& command) {
  check_shapes(command.a, command.b, command.c);
  check_dtypes(command);
  const BlasChecks checks(recorder, command.a);
  checks.coefficient("alpha", command.alpha, accumulator_of(command.a.dtype()));
  checks.coefficient("beta", command.beta, accumulator_of(command.a.dtype()));
  checks.layout("a", command.a);
  checks.layout("b", command.b);
  checks.layout("c", command.c);
}

void Definition<blas::Gemv>::check(const Recorder& recorder, const blas::Gemv& command) {
  const BlasChecks checks(recorder, command.a);
  checks.vector("y", command.y, checks.extent("a", command.a, 2, 0));
  checks.vector("x", command.x, columns(command.a));
  checks.layout("a", command.a);
  checks.coefficient("alpha", command.alpha);
  checks.coefficient("beta", command.beta);
}

void Definition<blas::Ger>::check(const Recorder& recorder, const blas::Ger& command) {
  const BlasChecks checks(recorder, command.a);
  checks.vector("x", command.x, checks.extent("a", command.a, 2, 0));
  checks.vector("y", command.y, columns(command.a));
  checks.layout("a", command.a);
  checks.coefficient("alpha", command.alpha);
}

void Definition<blas::Geam>::check(const Recorder& recorder, const blas::Geam& command) {
  const BlasChecks checks(recorder, command.a);
  checks.extent("a", command.a, 2, 0);
  checks.layout("a", command.a);
  checks.matrix("b", command.b, command.a.shape());
  checks.matrix("c", command.c, command.a.shape());
  checks.coefficient("alpha", command.alpha);
  checks.coefficient("beta", command.beta);
}

void Definition<blas::Syrk>::check(const Recorder& recorder, const blas::Syrk& command) {
  const BlasChecks checks(recorder, command.a);
  const std::int64_t order = checks.extent("a", command.a, 2, 0);
  checks.layout("a", command.a);
  checks.matrix("c", command.c, {order, order});
  checks.coefficient("alpha", command.alpha);
  checks.coefficient("beta", command.beta);
}

void Definition<blas::Trsm>::check(const Recorder& recorder, const blas::Trsm& command) {
  const BlasChecks checks(recorder, command.b);
  const std::int64_t order =
      checks.extent("b", command.b, 2, command.side == blas::Side::left ? 0 : 1);
  checks.layout("b", command.b);
  checks.matrix("a", command.a, {order, order});
  checks.coefficient("alpha", command.alpha);
}

void record(Program& program, const blas::Gemm& command) { record_defined(program, command); }
void record(Program& program, const blas::Ger& command) { record_defined(program, command); }
void record(Program& program, const blas::Geam& command) { record_defined(program, command); }
void record(Program& program, const blas::Syrk& command) { record_defined(program, command); }
void record(Program& program, const blas::Trsm& command) { record_defined(program, command); }

void record(Program& program, const blas::Gemv& command) {
  const View& y = command.y;
  if (y.rank() != 1 || y.size() == 0 || command.a.shape() != Shape{y.size(), 0})
    return record_defined(program, command);
  // Over an empty sum BLAS's gemv leaves y alone, where its gemm scales it.
  Program checked;
  record_defined(checked, command);
  const View rising = BlasVector(y).step < 0 ? y.slice(0, y.size() - 1, -1, -1) : y;
  record(program, blas::Gemm{.a = command.a,
                             .b = command.x.view({0, 1}),
                             .c = rising.broadcast({1, y.size()}).transpose(),
                             .alpha = command.alpha,
                             .beta = command.beta});
}

BlasProduct::BlasProduct(const blas::Gemm& command)
    : batch(batch_size(command.c)),
      m(rows(command.c)),
      n(columns(command.c)),
      k(columns(command.a)),
      a(blas_matrix(command.a)),
      b(blas_matrix(command.b)),
      c(blas_matrix(command.c)) {
  if (!c.transposed) return;
  // The transpose of a b is the product of their transposes, the other way round.
  std::swap(m, n);
  std::swap(a, b);
  for (BlasMatrix* matrix : {&a, &b, &c}) matrix->transposed = !matrix->transposed;
}

StoredMatrix::StoredMatrix(const View& view)
    : BlasMatrix(blas_matrix(view)),
      rows(view.shape()[transposed ? 1 : 0]),
      columns(view.shape()[transposed ? 0 : 1]) {}

BlasOuterProduct::BlasOuterProduct(const blas::Ger& command)
    : a(blas_matrix(command.a)),
      x(a.transposed ? command.y : command.x),
      y(a.transposed ? command.x : command.y) {}

// Transposing both sides of the equation moves a to the other side, transposed.
BlasSolve::BlasSolve(const blas::Trsm& command)
    : a(blas_matrix(command.a)),
      b(command.b),
      lower(stored_lower(command.triangle, a)),
      left((command.side == blas::Side::left) != b.transposed) {
  a.transposed = a.transposed != b.transposed;
}

}  // namespace outlive::detail
