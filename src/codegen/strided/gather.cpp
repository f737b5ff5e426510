#include "codegen/strided/gather.hpp"

#include <outlive/ops.hpp>

#include "codegen/strided/loops.hpp"
#include "core/dtype.hpp"
#include "core/internals.hpp"

namespace outlive::detail::codegen {
namespace {

// Elements are only moved, so one kernel serves all dtypes of a size.
View with_dtype_of_its_size(const View& view) {
  const std::int64_t size = element_size(view.dtype());
  const DType dtype = size == 1   ? DType::u8
                      : size == 2 ? DType::bf16
                      : size == 4 ? DType::u32
                      : size == 8 ? DType::i64
                                  : DType::complex128;
  return Internals::make_view(Internals::allocation(view), Internals::offset(view), dtype,
                              view.shape(), view.strides());
}

}  // namespace

void gather(Launcher& launcher, const View& from, const View& indices, std::size_t axis,
            const View& to) {
  static const Map picking{"gather", [](std::span<const Value> x) {
                             std::vector<Value> parts;
                             for (const Value& table : x.subspan(3))
                               parts.push_back(outlive::gather(table, x[0] * x[1] + x[2]));
                             return parts;
                           }};
  Counter others{from.strides()};
  Shape index_shape;
  Shape index_strides;
  for (std::size_t each = 0; each < from.rank(); ++each) {
    others.first -= std::min<std::int64_t>((from.shape()[each] - 1) * from.strides()[each], 0);
    index_shape.push_back(each == axis ? indices.size() : 1);
    index_strides.push_back(indices.strides()[0]);
  }
  const std::int64_t stride = std::exchange(others.strides[axis], 0);
  const std::array<LoopOperand, 4> operands{
      Internals::make_view(Internals::allocation(indices), Internals::offset(indices), DType::i64,
                           index_shape, index_strides),
      Scalar(stride), others, Table{with_dtype_of_its_size(from)}};
  map(launcher, picking, operands, std::array{with_dtype_of_its_size(to)});
}

View first_outside(Launcher& launcher, const View& indices, std::int64_t extent) {
  using Values = std::vector<Value>;
  static const Reduction search{
      .name = "first_outside",
      .term = [](auto x) { return Values{where((x[0] >= 0) & (x[0] < x[1]), 0, x[0])}; },
      .combine = [](auto x) { return Values{where(equal(x[0], 0), x[1], x[0])}; },
      .finish = [](auto x) { return Values{x[0]}; }};
  const std::array status{launcher.allocate(DType::i64, {1})};
  const std::array<LoopOperand, 2> operands{indices, Scalar(extent)};
  reduce(launcher, search,
         {.shape = indices.shape(), .axes = {0}, .operands = operands, .results = status});
  return status[0];
}

}  // namespace outlive::detail::codegen
