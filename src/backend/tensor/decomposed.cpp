#include "backend/tensor/decomposed.hpp"

#include "core/format.hpp"

namespace outlive::detail::tensors {
namespace {

// A real number is one Value. A complex number is two: its real and its imaginary part.
using Number = Values;

// Takes the arguments of an element function apart, a number at a time.
class Numbers {
 public:
  Numbers(Arguments arguments, DType dtype)
      : rest_(arguments), parts_(complex_dtypes.contains(dtype) ? 2 : 1) {}

  bool empty() const { return rest_.empty(); }
  Number next() { return unchanged(std::exchange(rest_, rest_.subspan(parts_)).first(parts_)); }

 private:
  Arguments rest_;
  std::size_t parts_;
};

void append_number(LoopOperands& operands, const Scalar& number, DType dtype) {
  const auto value = number.to<std::complex<double>>();
  operands.emplace_back(computed_as(dtype, value.real()));
  if (complex_dtypes.contains(dtype)) operands.emplace_back(computed_as(dtype, value.imag()));
}

Number chosen(const Value& mask, const Number& a, const Number& b) {
  return {where(mask, a[0], b[0]), where(mask, a[1], b[1])};
}

// As in NumPy, the first NaN wins, and otherwise the real parts decide before the imaginary ones.
Number complex_extreme(bool greatest, const Number& a, const Number& b) {
  const auto has_nan = [](const Number& z) { return is_nan(z[0]) | is_nan(z[1]); };
  const Number& upper = greatest ? a : b;
  const Number& lower = greatest ? b : a;
  const Value in_order = where(equal(a[0], b[0]), upper[1] > lower[1], upper[0] > lower[0]);
  return chosen(has_nan(a) | (in_order & ~has_nan(b)), a, b);
}

Number joined(tensor::Operation operation, const Number& a, const Number& b) {
  const bool real = a.size() == 1;
  switch (operation) {
    case tensor::Operation::add:
      return real ? Number{a[0] + b[0]} : Number{a[0] + b[0], a[1] + b[1]};
    case tensor::Operation::multiply:
      if (real) return {a[0] * b[0]};
      return {a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]};
    case tensor::Operation::max:
      return real ? Number{maximum(a[0], b[0])} : complex_extreme(true, a, b);
    case tensor::Operation::min: break;
  }
  return real ? Number{minimum(a[0], b[0])} : complex_extreme(false, a, b);
}

// Takes a number and then its factor. A complex 1 is not applied, since it would turn an infinity
// into NaN.
Number next_scaled(Numbers& numbers) {
  const Number value = numbers.next();
  const Number factor = numbers.next();
  Number product = joined(tensor::Operation::multiply, factor, value);
  if (value.size() == 1) return product;
  return chosen(equal(factor[0], 1) & equal(factor[1], 0), value, product);
}

}  // namespace

void Decomposed::map(Map map) {
  const DType dtype = map.to.dtype();
  if (map.terms.size() == 1 && is_one(map.terms[0].factor))
    return runner().convert(map.terms[0].view, map.to);
  std::string name = "tensor map";
  LoopOperands operands;
  for (const Map::Term& term : map.terms) {
    name += text(" {}", static_cast<int>(term.operation));
    operands.emplace_back(term.view);
    append_number(operands, term.factor, dtype);
  }
  const auto function = [&](Arguments arguments) {
    Numbers numbers(arguments, dtype);
    Number total = next_scaled(numbers);
    for (const Map::Term& term : std::span(map.terms).subspan(1))
      total = joined(term.operation, total, next_scaled(numbers));
    return total;
  };
  runner().map({name, function}, operands, {map.to});
}

void Decomposed::fold(Fold fold) {
  const DType dtype = fold.to.dtype();
  if (fold.inputs.front().size() == 0) {
    const View identity = runner().allocate(dtype, {});
    runner().fill(identity, fold.operation == tensor::Operation::multiply ? 1 : 0);
    fold.inputs = {identity.broadcast(fold.to.shape())};
  }
  ReductionLoop loop{.shape = fold.inputs.front().shape(),
                     .axes = {},
                     .operands = {fold.inputs.begin(), fold.inputs.end()},
                     .results = {fold.to}};
  for (std::size_t axis = 0; axis < loop.shape.size(); ++axis) {
    if (loop.shape[axis] != fold.to.shape()[axis]) loop.axes.push_back(Index(axis));
  }
  append_number(loop.finish_operands, fold.alpha, dtype);
  if (!is_zero(fold.beta)) {
    loop.finish_operands.emplace_back(fold.to);
    append_number(loop.finish_operands, fold.beta, dtype);
  }
  const auto join_all = [dtype](tensor::Operation operation) {
    return [=](Arguments arguments) {
      Numbers numbers(arguments, dtype);
      const Number first = numbers.next();
      return numbers.empty() ? first : joined(operation, first, numbers.next());
    };
  };
  const auto finish = [dtype](Arguments arguments) {
    Numbers numbers(arguments, dtype);
    const Number total = next_scaled(numbers);
    return numbers.empty() ? total : joined(tensor::Operation::add, total, next_scaled(numbers));
  };
  const std::string name =
      text("tensor fold {} {}", static_cast<int>(fold.operation), fold.inputs.size());
  runner().reduce({name, join_all(tensor::Operation::multiply), join_all(fold.operation), finish},
                  std::move(loop));
}

}  // namespace outlive::detail::tensors
