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
  for (const Scalar& scale : {command.alpha, command.beta}) {
    if (!complex_dtypes.contains(input) && complex_dtypes.contains(scale.dtype())) {
      refuse("gemm: alpha or beta is complex, but the matrices are {}", input);
    }
  }
}

void check_layout(const char* name, const View& view) {
  const auto matrix = as_blas_matrix(view);
  if (!matrix) {
    raise(ErrorKind::unsupported,
          "gemm: {} {} has strides {}, but needs a stride of 1 along its rows or columns, which "
          "must not overlap, and no negative stride; Copy it first",
          name, view.shape(), view.strides());
  }
  // OpenBLAS counts in 32 bits.
  if (Internals::allocation(view)->owner->info().backend == Backend::cpu &&
      std::max({rows(view), columns(view), matrix->leading}) > INT32_MAX) {
    raise(ErrorKind::unsupported,
          "gemm: on the cpu backend, the extents and strides of {} {} must be under 2^31", name,
          view.shape());
  }
}

}  // namespace

void Definition<blas::Gemm>::check(const Recorder& recorder, const blas::Gemm& command) {
  check_shapes(command.a, command.b, command.c);
  check_dtypes(command);
  recorder.require_served(command.a.dtype());
  check_layout("a", command.a);
  check_layout("b", command.b);
  check_layout("c", command.c);
}

void record(Program& program, const blas::Gemm& command) { record_defined(program, command); }

std::optional<BlasMatrix> as_blas_matrix(const View& view) {
  const bool empty = view.size() == 0;
  const std::int64_t batch_stride = batch_size(view) > 1 && !empty ? view.strides()[0] : 0;
  if (batch_stride < 0) return std::nullopt;
  for (const bool transposed : {false, true}) {
    const std::size_t inner = view.rank() - (transposed ? 1 : 2);
    const std::size_t outer = view.rank() - (transposed ? 2 : 1);
    const std::int64_t length = std::max<std::int64_t>(view.shape()[inner], 1);
    // The stride of an axis with one element means nothing, but BLAS checks it all the same.
    const std::int64_t leading = empty || view.shape()[outer] == 1 ? length : view.strides()[outer];
    if ((empty || length == 1 || view.strides()[inner] == 1) && leading >= length) {
      return BlasMatrix{address(view), transposed, leading, batch_stride};
    }
  }
  return std::nullopt;
}

BlasProduct::BlasProduct(const blas::Gemm& command)
    : batch(batch_size(command.c)),
      m(rows(command.c)),
      n(columns(command.c)),
      k(columns(command.a)),
      a(as_blas_matrix(command.a).value()),
      b(as_blas_matrix(command.b).value()),
      c(as_blas_matrix(command.c).value()) {
  if (!c.transposed) return;
  // The transpose of a b is the product of their transposes, the other way round.
  std::swap(m, n);
  std::swap(a, b);
  for (BlasMatrix* matrix : {&a, &b, &c}) matrix->transposed = !matrix->transposed;
}

}  // namespace outlive::detail
