#include <numbers>

#include "autodiff/functions/composing.hpp"
#include "autodiff/ops/all.hpp"

namespace outlive {
namespace detail {

Extents common_shape(std::string_view operation, const Extents& a, const Extents& b) {
  Extents result = a.size() >= b.size() ? a : b;
  const Extents& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    Extent& extent = result[axis + result.size() - shorter.size()];
    if (extent == 1) extent = shorter[axis];
    if (extent != shorter[axis] && shorter[axis] != 1)
      refuse("{}: the shapes {} and {} do not broadcast", operation, a, b);
  }
  return result;
}

void require_one_dtype(std::string_view operation, const Value& a, const Value& b) {
  if (a.dtype() == b.dtype()) return;
  refuse("{}: {} and {} differ in dtype; cast converts", operation, node_of(a).type.title(),
         node_of(b).type.title());
}

}  // namespace detail

namespace {

namespace ops = detail::ops;
using detail::apply;
using detail::combine;
using detail::Primitive;
using detail::refuse;
using detail::transform;
using ops::elementwise;

// Brings two terms to one tape, dtype and shape. That shape also holds `mask`, if there is one.
std::array<Value, 2> aligned(std::string_view operation, const Term& a, const Term& b,
                             const Value* mask = nullptr) {
  std::vector<Value> values;
  for (const Term* term : {&a, &b}) {
    if (!term->number) values.push_back(term->value);
  }
  if (values.empty())
    refuse("{}: two numbers have no dtype; filled makes a Value of one", operation);
  const std::size_t terms = values.size();
  if (mask != nullptr) values.push_back(*mask);
  const detail::Open& tape = detail::tape_of(values, operation);
  Extents shape;
  for (const Value& value : values) shape = detail::common_shape(operation, shape, value.extents());
  detail::require_one_dtype(operation, values[0], values[terms - 1]);
  const DType dtype = values[0].dtype();

  const auto expand = [&](const Term& term) {
    if (!term.number)
      return broadcast(detail::TapeAccess::value(tape, tape->index_of(term.value, operation)),
                       shape);
    const Tensor element = Tensor::filled(dtype, {}, *term.number);
    if (!detail::is_float(dtype) && element.item<double>() != term.number->to<double>()) {
      refuse("{}: {} cannot hold {}", operation, dtype, term.number->to<double>());
    }
    return apply(tape, ops::Filled{element, shape});
  };
  return {expand(a), expand(b)};
}

bool are_masks(const Term& a, const Term& b) {
  const Term& typed = a.number ? b : a;
  return !typed.number && typed.value.dtype() == DType::boolean;
}

}  // namespace

Value detail::transform(Primitive function, const Value& x) { return elementwise(function, {x}); }

Value detail::combine(Primitive function, const Term& a, const Term& b) {
  const auto [left, right] = aligned(to_string(function), a, b);
  return elementwise(function, {left, right});
}

Value operator+(const Term& a, const Term& b) { return combine(Primitive::add, a, b); }
Value operator-(const Term& a, const Term& b) { return combine(Primitive::subtract, a, b); }
Value operator*(const Term& a, const Term& b) { return combine(Primitive::multiply, a, b); }
Value operator/(const Term& a, const Term& b) { return combine(Primitive::divide, a, b); }
Value operator%(const Term& a, const Term& b) { return combine(Primitive::remainder, a, b); }
Value operator-(const Value& x) { return transform(Primitive::negate, x); }
Value floor_divide(const Term& a, const Term& b) { return combine(Primitive::floor_divide, a, b); }
Value power(const Term& a, const Term& b) { return combine(Primitive::power, a, b); }
Value maximum(const Term& a, const Term& b) { return combine(Primitive::maximum, a, b); }
Value minimum(const Term& a, const Term& b) { return combine(Primitive::minimum, a, b); }

Value abs(const Value& x) {
  return detail::is_float(x.dtype()) ? transform(Primitive::abs, x) : where(x < 0, -x, x);
}
Value cast(const Value& x, DType dtype) {
  return x.dtype() == dtype ? x : apply(ops::Convert{dtype}, {x});
}
Value bitcast(const Value& x, DType dtype) { return apply(ops::Bitcast{dtype}, {x}); }

Value equal(const Term& a, const Term& b) { return combine(Primitive::equal, a, b); }
Value not_equal(const Term& a, const Term& b) { return ~equal(a, b); }
Value operator<(const Term& a, const Term& b) { return combine(Primitive::less, a, b); }
Value operator<=(const Term& a, const Term& b) { return combine(Primitive::less_equal, a, b); }
Value operator>(const Term& a, const Term& b) { return b < a; }
Value operator>=(const Term& a, const Term& b) { return b <= a; }

Value operator&(const Term& a, const Term& b) {
  return combine(are_masks(a, b) ? Primitive::minimum : Primitive::bitwise_and, a, b);
}
Value operator|(const Term& a, const Term& b) {
  return combine(are_masks(a, b) ? Primitive::maximum : Primitive::bitwise_or, a, b);
}
Value operator^(const Term& a, const Term& b) {
  return are_masks(a, b) ? not_equal(a, b) : combine(Primitive::bitwise_xor, a, b);
}
Value operator~(const Value& x) {
  if (x.dtype() == DType::boolean) return equal(x, false);
  detail::require_among("not", detail::node_of(x).type, detail::integer_dtypes);
  return -x - 1;
}
Value shift_left(const Term& x, const Term& count) {
  return combine(Primitive::shift_left, x, count);
}
Value shift_right(const Term& x, const Term& count) {
  return combine(Primitive::shift_right, x, count);
}

Value where(const Value& mask, const Term& a, const Term& b) {
  const auto [left, right] = aligned("where", a, b, &mask);
  return elementwise(Primitive::where, {broadcast(mask, left.extents()), left, right});
}

Value floor(const Value& x) { return transform(Primitive::floor, x); }
Value ceil(const Value& x) { return -floor(-x); }
Value round(const Value& x) { return transform(Primitive::round, x); }
Value exp(const Value& x) { return transform(Primitive::exp, x); }
Value expm1(const Value& x) { return transform(Primitive::expm1, x); }
Value log(const Value& x) { return transform(Primitive::log, x); }
Value log1p(const Value& x) { return transform(Primitive::log1p, x); }
Value sqrt(const Value& x) { return transform(Primitive::sqrt, x); }
Value tanh(const Value& x) { return transform(Primitive::tanh, x); }
Value sin(const Value& x) { return transform(Primitive::sin, x); }
Value cos(const Value& x) { return transform(Primitive::cos, x); }
Value atan2(const Term& y, const Term& x) { return combine(Primitive::atan2, y, x); }
Value erf(const Value& x) { return transform(Primitive::erf, x); }

Value relu(const Value& x) { return where(x <= 0, 0, x); }

Value gelu(const Value& x) {
  return detail::in_f32_at_least("gelu", x, [](const Value& wide) {
    return wide * 0.5 * (1 + erf(wide * (std::numbers::sqrt2 / 2)));
  });
}

Value gelu_tanh(const Value& x) {
  const Value operand = apply(ops::Identity(), {x});
  const Value y = detail::in_f32_at_least("gelu_tanh", operand, [](const Value& wide) {
    return wide * 0.5 *
           (1 + tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi *
                     (wide + 0.044715 * (wide * wide * wide))));
  });
  return apply(ops::Composite{ops::Composite::Function::gelu_tanh}, {y, operand});
}

// These two have rules of their own, since their steps overflow where their derivatives do not.

Value sigmoid(const Value& x) {
  return detail::in_f32_at_least("sigmoid", x, [](const Value& wide) {
    return with_derivative(1 / (1 + exp(-wide)), {wide}, [](const Pullback& pullback) {
      return pullback.cotangent * (pullback.output * (1 - pullback.output));
    });
  });
}

Value softplus(const Value& x) {
  return detail::in_f32_at_least("softplus", x, [](const Value& wide) {
    return with_derivative(
        maximum(wide, 0) + log1p(exp(-abs(wide))), {wide},
        [](const Pullback& pullback) { return pullback.cotangent * sigmoid(pullback.inputs[0]); });
  });
}

Value silu(const Value& x) {
  return detail::in_f32_at_least("silu", x, [](const Value& wide) { return wide * sigmoid(wide); });
}

Value constant(const OnTape& tape, const Tensor& tensor) {
  return apply(detail::TapeAccess::recording(tape), ops::Constant{tensor});
}

Value filled(const OnTape& tape, DType dtype, const Extents& shape, Scalar value) {
  return apply(detail::TapeAccess::recording(tape),
               ops::Filled{Tensor::filled(dtype, {}, value), shape});
}

Value arange(const OnTape& tape, const Extent& count) {
  return apply(detail::TapeAccess::recording(tape), ops::Arange{count});
}

Value uniform(const Value& key, DType dtype, const Extents& shape) {
  detail::require_among("uniform", {dtype, shape}, detail::float_dtypes);
  if (key.rank() != 1) refuse("uniform: a key is i64[2], not {}", detail::type_of(key).title());
  Value wide = apply(ops::Uniform{{detail::accumulator_of(dtype), shape}}, {key});
  if (wide.dtype() == dtype) return wide;
  // Rounding may reach 1.
  return minimum(cast(wide, dtype), dtype == DType::f16 ? 1 - 0x1p-11 : 1 - 0x1p-8);
}

// Box and Muller's, from two neighbouring uniform draws.
Value normal(const Value& key, DType dtype, const Extents& shape) {
  detail::require_among("normal", {dtype, shape}, detail::float_dtypes);
  detail::checked_bytes(dtype, shape.most());
  const Value draws = uniform(key, detail::accumulator_of(dtype), {detail::count_of(shape), 2});
  const Value radius = sqrt(-2 * log1p(-slice(draws, 1, 0, 1)));
  return cast(reshape(radius * cos(2 * std::numbers::pi * slice(draws, 1, 1, 2)), shape), dtype);
}

Value next_key(const Value& key, DType dtype, const Extents& shape) {
  const DType wide = detail::accumulator_of(dtype);
  detail::checked_bytes(wide, shape.most());
  const Extent words = detail::count_of(shape) * (detail::element_size(wide) / 2);
  return key + stack({value_of(key, 0), value_of(key, words)});
}

}  // namespace outlive
