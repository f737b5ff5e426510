#pragma once

#include <outlive/dnn.hpp>

#include "backend/runner.hpp"

namespace outlive::detail::neural {

// What attention adds to its scores, which is -inf for those that are hidden. By default there is
// none. The kinds of its operands must tell one function from another.
struct ScoreBias {
  LoopOperands operands{};
  std::function<Value(Arguments)> function{};
};

// The same as the command, of x plus the bias, but a line of nothing but -inf gives zeros. y may be
// x, and `logsumexp` an empty View.
void attention_softmax(Runner& runner, const dnn::Softmax& command, const ScoreBias& bias,
                       const View& logsumexp);

// The same as the command, but where the bias hides a score, dy is ignored and dx is 0. dx may be
// dy.
void softmax_backward(Runner& runner, const dnn::SoftmaxBackward& command, const ScoreBias& bias);

}  // namespace outlive::detail::neural
