#include <limits>
#include <numbers>

#include "autodiff/ops/all.hpp"

namespace outlive::detail::ops {
namespace {

using Takes = PrimitiveFacts::Takes;

template <class T, int arity, class Function>
Tensor map_as(const Type& out, Tensors in, const Function& function) {
  std::array<std::vector<T>, arity> x;
  for (int i = 0; i < arity; ++i) x[i] = widen<T>(in[i]);
  for (std::size_t i = 0; i < x[0].size(); ++i) {
    if constexpr (arity == 1) x[0][i] = static_cast<T>(function(x[0][i]));
    if constexpr (arity == 2) x[0][i] = static_cast<T>(function(x[0][i], x[1][i]));
    if constexpr (arity == 3) x[0][i] = function(x[0][i] != 0, x[1][i], x[2][i]);
  }
  return narrow(out, std::move(x[0]));
}

template <int arity, Takes takes, class Function>
Tensor map(const Type& out, Tensors in, const Function& function) {
  const auto compute = [&]<class T>(T) { return map_as<T, arity>(out, in, function); };
  const DType dtype = in.back().dtype();
  if constexpr (takes == Takes::floats) {
    return in_floats(dtype, compute);
  } else if constexpr (takes == Takes::integers) {
    return in_integers(dtype, compute);
  } else {
    return in_numbers(dtype, compute);
  }
}

}  // namespace

Value elementwise(Primitive function, std::initializer_list<Value> inputs) {
  static const auto shared = [] {
    std::array<std::shared_ptr<const Op>, primitives.size()> all;
    for (std::size_t i = 0; i < all.size(); ++i)
      all[i] = std::make_shared<const Op>(Op{Elementwise{static_cast<Primitive>(i)}});
    return all;
  }();
  return append_all(tape_of(inputs, to_string(function)),
                    shared[static_cast<std::size_t>(function)], inputs)[0];
}

ValueType Elementwise::infer(Types in) const {
  constexpr std::array dtypes{float_dtypes, integer_dtypes, number_dtypes, tape_dtypes};
  const PrimitiveFacts& facts = facts_of(function);
  const bool chooses = function == Primitive::where;
  if (chooses) require_among(facts.name, in[0], {DType::boolean});
  ValueType type = alike(facts.name, in.subspan(chooses ? 1 : 0),
                         dtypes.at(static_cast<std::size_t>(facts.takes)));
  if (is_comparison(function)) type.dtype = DType::boolean;
  return type;
}

Tensor Elementwise::value(Tensors in, const Type& out) const {
  switch (function) {
#define OUTLIVE_CASE(name, arity, takes, ...) \
  case Primitive::name:                       \
    return map<arity, Takes::takes>(out, in, [](auto... x) { return math::op::name(x...); });
    OUTLIVE_PRIMITIVES(OUTLIVE_CASE)
#undef OUTLIVE_CASE
  }
  return {};
}

Value Elementwise::derivative(const Pullback& pullback) const {
  const auto& [x, y, g, which] = pullback;
  switch (function) {
    case Primitive::same:
    case Primitive::add: return g;
    case Primitive::where: return which == 1 ? where(x[0], g, 0) : where(x[0], 0, g);
    case Primitive::subtract: return which == 0 ? g : -g;
    case Primitive::multiply: return g * x[1 - which];
    case Primitive::divide: return which == 0 ? g / x[1] : -g * (y / x[1]);
    case Primitive::remainder: return which == 0 ? g : -g * floor_divide(x[0], x[1]);
    case Primitive::power:
      // The masks keep 0 times infinity out of the limits at a base of 0.
      if (which == 0) return where(equal(x[1], 0), 0, g * (x[1] * power(x[0], x[1] - 1)));
      return g * where(equal(x[0], 0) & (x[1] >= 0), 0, y * log(x[0]));
    case Primitive::maximum:
      return where(x[which] < x[1 - which], 0, where(equal(x[which], x[1 - which]), g / 2, g));
    case Primitive::minimum:
      return where(x[which] > x[1 - which], 0, where(equal(x[which], x[1 - which]), g / 2, g));
    case Primitive::negate: return -g;
    case Primitive::abs: return g * (cast(x[0] > 0, g.dtype()) - cast(x[0] < 0, g.dtype()));
    case Primitive::exp: return g * y;
    case Primitive::expm1: return g * (y + 1);
    case Primitive::log: return g / x[0];
    case Primitive::log1p: return g / (x[0] + 1);
    case Primitive::sqrt: return g / (2 * y);
    case Primitive::tanh: return g * (1 - y * y);
    case Primitive::sin: return g * cos(x[0]);
    case Primitive::cos: return g * -sin(x[0]);
    case Primitive::atan2: {
      // The coordinates are scaled so that their squares neither overflow nor vanish. At the origin
      // and infinitely far from it, both slopes are 0.
      const Value size = stop_gradient(maximum(abs(x[0]), abs(x[1])));
      const Value flat = equal(size, 0) | equal(size, std::numeric_limits<double>::infinity());
      const Value scale = where(flat, 1, size);
      const Value up = where(flat, 0, x[0]) / scale;
      const Value right = where(flat, 0, x[1]) / scale;
      const Value square = where(flat, 1, up * up + right * right);
      return g * ((which == 0 ? right : -up) / square / scale);
    }
    case Primitive::erf: return g * (2 * std::numbers::inv_sqrtpi * exp(-(x[0] * x[0])));
    case Primitive::equal:
    case Primitive::less:
    case Primitive::less_equal:
    case Primitive::floor_divide:
    case Primitive::bitwise_and:
    case Primitive::bitwise_or:
    case Primitive::bitwise_xor:
    case Primitive::shift_left:
    case Primitive::shift_right:
    case Primitive::floor:
    case Primitive::round: break;
  }
  return {};
}

}  // namespace outlive::detail::ops
