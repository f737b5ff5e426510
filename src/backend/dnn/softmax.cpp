#include "backend/dnn/softmax.hpp"

#include <limits>

#include "autodiff/op.hpp"
#include "backend/dnn/lowering.hpp"

namespace outlive::detail::neural {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

// A state is the greatest element, and the sum of exp(x - greatest). Two of -inf count as equal,
// though their difference is NaN. A caller that has none of them need not pay for that.
Values combine_softmax(Arguments states, bool has_minus_infinity) {
  const auto [top, sum, later_top, later_sum] = unpack<4>(states);
  const Value rises = later_top > top;
  const Value gap = -abs(later_top - top);
  const Value ratio = exp(has_minus_infinity ? where(equal(later_top, top), 0, gap) : gap);
  return {maximum(top, later_top),
          where(rises, sum, later_sum) * ratio + where(rises, later_sum, sum)};
}

Shape one_axis(int axis, const View& view) {
  return {axis < 0 ? axis + std::ssize(view.shape()) : axis};
}

void run_softmax(Runner& runner, const dnn::Softmax& command, bool of_attention,
                 const ScoreBias& bias, const View& logsumexp) {
  if (command.x.size() == 0) return;
  const auto element = [&](Arguments operands) {
    Value x = widened(operands[0]);
    if (!bias.function) return x;
    const Value addend = bias.function(operands.subspan(1));
    return where(equal(addend, minus_infinity), addend, x + addend);
  };
  // No 16-bit float is the lowest f32, so for them that can stand for -inf.
  const bool narrow = element_size(command.x.dtype()) == 2 && !bias.function;
  const double least = narrow ? std::numeric_limits<float>::lowest() : minus_infinity;
  const auto term = [&](Arguments operands) {
    const Value x = element(operands);
    return Values{narrow ? maximum(x, least) : x, filled_like(x, 1)};
  };
  const auto combine = [&](Arguments states) { return combine_softmax(states, !narrow); };
  const auto finish = [&](Arguments state) {
    const Value absent = equal(state[0], least);
    const Value top = where(absent, 0, state[0]);
    const Value sum = where(absent, 0, state[1]) + 0 * top;  // It is NaN after +inf, as in PyTorch.
    Value factor = command.log ? log(sum) : 1 / sum;
    if (of_attention) factor = where(equal(sum, 0), 0, factor);
    return Values{top + log(sum), top, factor};
  };
  const auto apply = [&](Arguments arguments) {
    const auto [top, factor] = unpack<2>(arguments, 1);
    const Value below = element(arguments.subspan(3)) - top;
    return Values{command.log ? below - factor : exp(below) * factor};
  };
  const char* name = of_attention ? "attention softmax" : command.log ? "log_softmax" : "softmax";
  runner.reduce({name, term, combine, finish, apply},
                {.shape = command.x.shape(),
                 .axes = one_axis(command.axis, command.x),
                 .operands = chained(LoopOperands{command.x}, bias.operands),
                 .results = {logsumexp, {}, {}},
                 .applied = {command.y}});
}

}  // namespace

void lower(Runner& runner, const dnn::Softmax& command) {
  run_softmax(runner, command, /*of_attention=*/false, {}, {});
}

void attention_softmax(Runner& runner, const dnn::Softmax& command, const ScoreBias& bias,
                       const View& logsumexp) {
  run_softmax(runner, command, /*of_attention=*/true, bias, logsumexp);
}

void softmax_backward(Runner& runner, const dnn::SoftmaxBackward& command, const ScoreBias& bias) {
  if (command.y.size() == 0) return;
  const auto unless_hidden = [&](const Value& value, Arguments operands) {
    if (!bias.function) return value;
    return where(equal(bias.function(operands.subspan(2)), minus_infinity), 0, value);
  };
  const auto term = [&](Arguments operands) {
    const auto [y, dy] = unpack<2>(operands);
    return Values{unless_hidden(command.log ? dy : dy * y, operands)};
  };
  const auto apply = [&](Arguments arguments) {
    const auto [sum, y, dy] = unpack<3>(arguments);
    const Value dx = command.log ? dy - exp(y) * sum : y * (dy - sum);
    return Values{unless_hidden(dx, arguments.subspan(1))};
  };
  runner.reduce(
      {command.log ? "log_softmax_backward" : "softmax_backward", term, added, unchanged, apply},
      {.shape = command.y.shape(),
       .axes = one_axis(command.axis, command.y),
       .operands = chained(LoopOperands{command.y, command.dy}, bias.operands),
       .results = {View()},
       .applied = {command.dx}});
}

void lower(Runner& runner, const dnn::SoftmaxBackward& command) {
  softmax_backward(runner, command, {});
}

}  // namespace outlive::detail::neural
