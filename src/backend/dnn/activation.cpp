#include "backend/dnn/lowering.hpp"
#include "core/format.hpp"

namespace outlive::detail::neural {
namespace {

Value activated(dnn::Function function, const Value& x) {
  constexpr double linear_from = 20;  // Where PyTorch's softplus becomes the identity.
  switch (function) {
    case dnn::Function::identity: break;
    case dnn::Function::relu: return relu(x);
    case dnn::Function::gelu: return gelu(x);
    case dnn::Function::gelu_tanh: return gelu_tanh(x);
    case dnn::Function::sigmoid: return sigmoid(x);
    case dnn::Function::tanh: return tanh(x);
    case dnn::Function::silu: return silu(x);
    case dnn::Function::softplus: return where(x > linear_from, x, softplus(x));
    // The inner `where` keeps an overflow in the unused branch out of the derivative.
    case dnn::Function::elu: return where(x <= 0, expm1(where(x <= 0, x, 0)), x);
  }
  return x;
}

}  // namespace

void activate(Runner& runner, dnn::Function function, const View& x,
              const std::optional<View>& bias, const View& y) {
  const auto value = [function](Arguments arguments) {
    const Values terms = unchanged(arguments);
    return Values{activated(function, terms.size() == 1 ? terms[0] : terms[0] + terms[1])};
  };
  runner.map({text("activation {}", static_cast<int>(function)), value},
             bias ? LoopOperands{x, *bias} : LoopOperands{x}, {y});
}

void lower(Runner& runner, const dnn::Activation& command) {
  activate(runner, command.function, command.x, {}, command.y);
}

void lower(Runner& runner, const dnn::ActivationBackward& command) {
  const auto gradient = [&](Arguments arguments) {
    const auto [x, dy] = unpack<2>(arguments);
    return vjp({activated(command.function, x)}, {x}, {dy});
  };
  runner.map({text("activation_backward {}", static_cast<int>(command.function)), gradient},
             {command.x, command.dy}, {command.dx});
}

}  // namespace outlive::detail::neural
