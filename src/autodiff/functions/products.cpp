#include "autodiff/functions/composing.hpp"
#include "autodiff/ops/all.hpp"

namespace outlive {
namespace {

namespace ops = detail::ops;
using detail::followed;
using detail::leading;
using detail::length_of;
using detail::refuse;

ops::Windows pooling_windows(std::string_view operation, const Value& x, const Shape& window,
                             Sliding sliding) {
  if (window.empty()) refuse("{}: the window is empty", operation);
  if (sliding.stride.empty()) sliding.stride = window;
  const ops::Windows windows(operation, x.extents(), window, sliding);
  for (std::size_t axis = 0; axis < windows.input.size(); ++axis) {
    if (2 * windows.padding[axis] > windows.window[axis] || windows.input[axis] == 0) {
      refuse("{}: with the padding {}, a window of {} might hold nothing of {}", operation,
             windows.padding, windows.window, x.extents());
    }
  }
  return windows;
}

}  // namespace

Value matmul(const Value& a, const Value& b) {
  detail::require_one_dtype("matmul", a, b);
  if (a.rank() == 0 || b.rank() == 0 || length_of(a, -1) != length_of(b, b.rank() == 1 ? -1 : -2)) {
    refuse("matmul: the shapes {} and {} do not multiply", a.extents(), b.extents());
  }
  const Extent k = length_of(a, -1);
  if (b.rank() == 1) return reshape(matmul(a, reshape(b, {k, 1})), leading(a.extents(), 1));
  const Extent n = length_of(b, -1);
  // One matrix for the whole batch makes one product, and so does its gradient.
  if (b.rank() == 2 && a.rank() != 2) {
    const Extents rows = leading(a.extents(), 1);
    return reshape(matmul(reshape(a, {detail::count_of(rows), k}), b), followed(rows, {n}));
  }
  if (a.rank() == 1)
    return reshape(matmul(reshape(a, {1, k}), b), followed(leading(b.extents(), 2), {n}));
  const Extents batch =
      detail::common_shape(detail::text("matmul of {} and {}", a.extents(), b.extents()),
                           leading(a.extents(), 2), leading(b.extents(), 2));
  return detail::apply(ops::Matmul(), {broadcast(a, followed(batch, {length_of(a, -2), k})),
                                       broadcast(b, followed(batch, {k, n}))});
}

Value convolution(const Value& x, const Value& weight, const Sliding& sliding, Index groups) {
  detail::require_one_dtype("convolution", x, weight);
  const Shape filters = weight.shape();
  if (x.rank() < 3 || x.rank() != weight.rank() || groups < 1 || x.extent(1) % groups != 0 ||
      x.extent(1) / groups != filters[1] || filters[0] % groups != 0) {
    refuse("convolution: the image {} and the weight {} do not make {} groups", x.extents(),
           filters, std::int64_t{groups});
  }
  const ops::Windows windows("convolution", x.extents(), Shape(std::span(filters).subspan(2)),
                             sliding);
  return detail::apply(
      ops::Convolution{ops::Convolution::result,
                       {x.extents(), filters, windows.output_of(x.extents()[0], filters[0])},
                       windows,
                       groups},
      {x, weight});
}

Value max_pool(const Value& x, const Shape& window, const Sliding& sliding) {
  return detail::apply(ops::Pool{true, pooling_windows("max_pool", x, window, sliding)}, {x});
}

Value average_pool(const Value& x, const Shape& window, const Sliding& sliding) {
  const ops::Windows windows = pooling_windows("average_pool", x, window, sliding);
  return detail::in_f32_at_least("average_pool", x, [&](const Value& wide) {
    return detail::apply(ops::Pool{false, windows}, {wide}) / detail::count_of(windows.window);
  });
}

}  // namespace outlive
