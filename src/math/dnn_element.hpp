#pragma once

// Passes in which each element stands alone. An output may be an input.

#include "math/dnn.hpp"
#include "math/philox.hpp"

namespace outlive::math::dnn {

// dnn::Function's values.
enum class Function : unsigned char {
  identity,
  relu,
  gelu,
  gelu_tanh,
  sigmoid,
  tanh,
  silu,
  softplus,
  elu,
};

template <class Real>
struct Functions {
  static constexpr auto half = static_cast<Real>(0.5);
  static constexpr auto root_of_half = static_cast<Real>(0.70710678118654752440);
  static constexpr auto root_of_two_over_pi = static_cast<Real>(0.79788456080286535588);
  static constexpr auto cubic = static_cast<Real>(0.044715);
  static constexpr Real linear_from = 20;  // Where PyTorch's softplus becomes the identity.

  static OUTLIVE_MATH Real sigmoid(Real x) { return 1 / (1 + exp(-x)); }
  static OUTLIVE_MATH Real normal_below(Real x) {
    return multiply_add(half, erf(root_of_half * x), half);
  }
  static OUTLIVE_MATH Real gelu_gate(Real x) {
    return tanh(root_of_two_over_pi * multiply_add(cubic * x * x, x, x));
  }

  static OUTLIVE_MATH Real value(Function function, Real x) {
    switch (function) {
      case Function::identity: break;
      case Function::relu: return x < 0 ? 0 : x;
      case Function::gelu: return x * normal_below(x);
      case Function::gelu_tanh: return half * x * (1 + gelu_gate(x));
      case Function::sigmoid: return sigmoid(x);
      case Function::tanh: return tanh(x);
      case Function::silu: return x * sigmoid(x);
      case Function::softplus: return x > linear_from ? x : log1p(exp(x));
      case Function::elu: return x > 0 ? x : expm1(x);
    }
    return x;
  }

  static OUTLIVE_MATH Real gradient(Function function, Real x, Real dy) {
    switch (function) {
      case Function::identity: break;
      case Function::relu: return x <= 0 ? 0 : dy;
      case Function::gelu:
        return dy * (normal_below(x) + x * half * root_of_two_over_pi * exp(-half * x * x));
      case Function::gelu_tanh: {
        const Real gate = gelu_gate(x);
        const Real slope = root_of_two_over_pi * multiply_add(3 * cubic * x, x, Real{1});
        return dy * half * multiply_add(x * multiply_add(-gate, gate, Real{1}), slope, 1 + gate);
      }
      case Function::sigmoid: return dy * sigmoid(x) * (1 - sigmoid(x));
      case Function::tanh: return dy * (1 - tanh(x) * tanh(x));
      case Function::silu: return dy * sigmoid(x) * (1 + x * (1 - sigmoid(x)));
      case Function::softplus: return x > linear_from ? dy : dy * sigmoid(x);
      case Function::elu: return x <= 0 ? dy * exp(x) : dy;
    }
    return dy;
  }
};

struct Activate {
  static constexpr const char* name = "Activate";

  const void* x = nullptr;
  void* y = nullptr;
  Function function = Function::identity;
  Parameter bias{};  // Added first, to an x of [any, channels, plane].
  Signed channels = 1;
  Signed plane = 1;

  template <class F>
  OUTLIVE_MATH void step(Signed at) const {
    auto values = F::load(x, at);
    if (bias.data != nullptr) {
      const auto biases = F::load(bias, at / plane % channels, plane > 1, 0);
      for (int i = 0; i < F::width; ++i) values[i] += biases[i];
    }
    for (int i = 0; i < F::width; ++i) {
      values[i] = Functions<typename F::Real>::value(function, values[i]);
    }
    F::store(y, at, values);
  }
};

struct ActivateBackward {
  static constexpr const char* name = "ActivateBackward";

  const void* x = nullptr;
  const void* dy = nullptr;
  void* dx = nullptr;
  Function function = Function::identity;

  template <class F>
  OUTLIVE_MATH void step(Signed at) const {
    const auto inputs = F::load(x, at);
    auto values = F::load(dy, at);
    for (int i = 0; i < F::width; ++i) {
      values[i] = Functions<typename F::Real>::gradient(function, inputs[i], values[i]);
    }
    F::store(dx, at, values);
  }
};

struct Drop {
  static constexpr const char* name = "Drop";

  const void* x = nullptr;
  void* y = nullptr;
  Bits seed = 0;
  Bits offset = 0;
  Bits threshold = 0;  // A word below it drops its element.
  double scale = 1;

  template <class F>
  OUTLIVE_MATH void step(Signed at) const {
    using Real = typename F::Real;
    const auto factor = static_cast<Real>(static_cast<typename F::Wide>(scale));
    auto values = F::load(x, at);
    Words words{};
    for (int i = 0; i < F::width; ++i) {
      const Bits index = offset + static_cast<Bits>(at + i);
      const Bits within = index % 4;
      if (i == 0 || within == 0) words = philox(seed, index / 4, 0);
      // Indexing would move the words out of a GPU's registers.
      const unsigned word = within < 2 ? (within == 0 ? words.word[0] : words.word[1])
                                       : (within == 2 ? words.word[2] : words.word[3]);
      values[i] *= word < threshold ? 0 : factor;
    }
    F::store(y, at, values);
  }
};

}  // namespace outlive::math::dnn
