#include "autodiff/functions/composing.hpp"
#include "autodiff/ops/all.hpp"

namespace outlive {
namespace {

namespace ops = detail::ops;
using detail::refuse;

// All but the last `count` axes.
Shape leading(const Shape& shape, std::size_t count) {
  return Shape(std::span(shape).first(shape.size() - count));
}

Shape followed(Shape shape, std::initializer_list<std::int64_t> more) {
  for (const std::int64_t extent : more) shape.push_back(extent);
  return shape;
}

ops::Windows pooling_windows(std::string_view operation, const Value& x, const Shape& window,
                             Sliding sliding) {
  if (window.empty()) refuse("{}: the window is empty", operation);
  if (sliding.stride.empty()) sliding.stride = window;
  const ops::Windows windows(operation, x.shape(), window, sliding);
  for (std::size_t axis = 0; axis < windows.input.size(); ++axis) {
    if (2 * windows.padding[axis] > windows.window[axis] || windows.input[axis] == 0) {
      refuse("{}: with the padding {}, a window of {} might hold nothing of {}", operation,
             windows.padding, windows.window, x.shape());
    }
  }
  return windows;
}

// Hidden keys get -inf.
Value masked(Value scores, const AttentionOptions& options) {
  const double hidden = -math::infinity<double>();
  if (const auto& mask = options.mask) {
    if (detail::common_shape("attention", mask->shape(), scores.shape()) != scores.shape()) {
      refuse("attention: the mask {} does not broadcast to the scores {}", mask->shape(),
             scores.shape());
    }
    scores = mask->dtype() == DType::boolean ? where(*mask, scores, hidden)
                                             : scores + cast(*mask, scores.dtype());
  }
  if (!options.causal) return scores;
  return where(arange(scores, scores.extent(-1)) <=
                   reshape(arange(scores, scores.extent(-2)), {scores.extent(-2), 1}),
               scores, hidden);
}

Value attend(const Value& q, const Value& k, const Value& v, double scale,
             const AttentionOptions& options) {
  // The queries of all heads that share a key head are the rows of one product.
  const Shape by_heads = leading(q.shape(), 1);
  const Shape by_groups =
      followed(leading(k.shape(), 2), {q.extent(-3) / k.extent(-3) * q.extent(-2)});
  return detail::in_f32_at_least("attention", q, [&](const Value& wide) {
    const Value products = matmul(reshape(wide, followed(by_groups, {q.extent(-1)})),
                                  transpose(cast(k, wide.dtype())));
    const Value scores =
        masked(reshape(products, followed(by_heads, {k.extent(-2)})) * scale, options);
    Value weights = softmax(scores);
    if (options.mask) {
      const Value blind = equal(max(scores, -1, /*keep=*/true), -math::infinity<double>());
      weights = where(blind, 0, softmax(where(blind, 0, scores)));
    }
    const Value result =
        matmul(reshape(weights, followed(by_groups, {k.extent(-2)})), cast(v, wide.dtype()));
    return reshape(result, followed(by_heads, {v.extent(-1)}));
  });
}

}  // namespace

Value matmul(const Value& a, const Value& b) {
  detail::require_one_dtype("matmul", a, b);
  if (a.rank() == 0 || b.rank() == 0 || a.extent(-1) != b.extent(b.rank() == 1 ? -1 : -2)) {
    refuse("matmul: the shapes {} and {} do not multiply", a.shape(), b.shape());
  }
  const std::int64_t k = a.extent(-1);
  if (b.rank() == 1) return reshape(matmul(a, reshape(b, {k, 1})), leading(a.shape(), 1));
  const std::int64_t n = b.extent(-1);
  // One matrix for the whole batch makes one product, and so does its gradient.
  if (b.rank() == 2 && a.rank() != 2) {
    const Shape rows = leading(a.shape(), 1);
    return reshape(matmul(reshape(a, {detail::count_of(rows), k}), b), followed(rows, {n}));
  }
  if (a.rank() == 1)
    return reshape(matmul(reshape(a, {1, k}), b), followed(leading(b.shape(), 2), {n}));
  const Shape batch =
      detail::common_shape(detail::text("matmul of {} and {}", a.shape(), b.shape()),
                           leading(a.shape(), 2), leading(b.shape(), 2));
  return detail::apply(ops::Matmul(), {broadcast(a, followed(batch, {a.extent(-2), k})),
                                       broadcast(b, followed(batch, {k, n}))});
}

Value convolution(const Value& x, const Value& weight, const Sliding& sliding, Index groups) {
  detail::require_one_dtype("convolution", x, weight);
  const Shape filters = weight.shape();
  if (x.rank() < 3 || x.rank() != weight.rank() || groups < 1 || x.extent(1) % groups != 0 ||
      x.extent(1) / groups != filters[1] || filters[0] % groups != 0) {
    refuse("convolution: the image {} and the weight {} do not make {} groups", x.shape(), filters,
           std::int64_t{groups});
  }
  const ops::Windows windows("convolution", x.shape(), Shape(std::span(filters).subspan(2)),
                             sliding);
  return detail::apply(
      ops::Convolution{ops::Convolution::result,
                       {x.shape(), filters, windows.output_of(x.extent(0), filters[0])},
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

Value attention(const Value& q, const Value& k, const Value& v, const AttentionOptions& options) {
  detail::require_one_dtype("attention", q, k);
  detail::require_one_dtype("attention", q, v);
  if (q.rank() < 3 || k.rank() != q.rank() || v.rank() != q.rank() ||
      leading(k.shape(), 1) != leading(v.shape(), 1) ||
      leading(q.shape(), 3) != leading(k.shape(), 3) || k.extent(-1) != q.extent(-1) ||
      k.extent(-3) == 0 || k.extent(-2) == 0 || q.extent(-3) % k.extent(-3) != 0) {
    refuse("attention: q {}, k {} and v {} do not go together", q.shape(), k.shape(), v.shape());
  }
  const double scale = options.scale.value_or(1 / math::sqrt(static_cast<double>(q.extent(-1))));
  if (options.mask) return attend(q, k, v, scale, options);
  const auto whole = std::make_shared<const ops::Composite>(
      ops::Composite{ops::Composite::Function::attention, options.causal, scale});
  const detail::Open tape = detail::tape_of(std::array{q, k, v}, "attention");
  const auto mark = [&](const Value& x, int part) {
    return detail::apply(tape, ops::Mark{whole, part}, std::array{x});
  };
  const std::array marked{mark(q, 0), mark(k, 1), mark(v, 2)};
  return mark(attend(marked[0], marked[1], marked[2], scale, options), ops::Mark::result);
}

}  // namespace outlive
