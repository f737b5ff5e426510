#pragma once

// An output may be an input.

#include "math/dnn.hpp"

namespace outlive::math::dnn {

struct Softmax {
  static constexpr const char* name = "Softmax";

  const void* x = nullptr;
  void* y = nullptr;
  bool logarithm = false;
  bool may_be_masked = false;  // A set that is all -inf then gives zeros, not NaN.
  Parameter logsumexp{};

  // The sum is that of exp(x - top). The top starts finite, since -inf less -inf is NaN.
  template <class Real>
  struct State {
    Real top = static_cast<Real>(sizeof(Real) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023);
    Real sum = 0;
  };

  // The top, and the logarithm or the reciprocal of the sum.
  template <class Real>
  using Summary = Pair<Real>;

  template <class F>
  OUTLIVE_MATH Terms<F> terms(const Place& place) const {
    const auto values = F::load(x, place.at);
    Terms<F> result;
    for (int i = 0; i < F::width; ++i) result[i].first = values[i];
    return result;
  }

  template <class Real>
  static OUTLIVE_MATH void add(State<Real>& state, const Pair<Real>& term) {
    merge(state, {term.first, 1});
  }

  template <class Real>
  static OUTLIVE_MATH void merge(State<Real>& state, const State<Real>& other) {
    const Real ratio = exp(-fabs(other.top - state.top));
    state = other.top > state.top
                ? State<Real>{other.top, multiply_add(state.sum, ratio, other.sum)}
                : State<Real>{state.top, multiply_add(other.sum, ratio, state.sum)};
  }

  template <class F, class Real>
  OUTLIVE_MATH Pair<Real> finish(const State<Real>& state, const Place& place, bool leader) const {
    const Real sum = state.sum + 0 * state.top;  // NaN after +inf, as in PyTorch.
    if (leader) F::set(logsumexp, place.set, state.top + log(sum));
    if (logarithm) return {state.top, log(sum)};
    return {state.top, may_be_masked && sum == 0 ? 0 : 1 / sum};
  }

  template <class F>
  OUTLIVE_MATH void apply(const Place& place, const Terms<F>& summaries) const {
    auto values = F::load(x, place.at);
    for (int i = 0; i < F::width; ++i) {
      const auto below = values[i] - summaries[i].first;
      values[i] = logarithm ? below - summaries[i].second : exp(below) * summaries[i].second;
    }
    F::store(y, place.at, values);
  }
};

struct SoftmaxBackward : Summing {
  static constexpr const char* name = "SoftmaxBackward";

  const void* y = nullptr;
  const void* dy = nullptr;
  void* dx = nullptr;
  bool logarithm = false;

  template <class F>
  OUTLIVE_MATH Terms<F> terms(const Place& place) const {
    const auto gradients = F::load(dy, place.at);
    const auto weights = logarithm ? F::all(1) : F::load(y, place.at);
    Terms<F> result;
    for (int i = 0; i < F::width; ++i) result[i].first = gradients[i] * weights[i];
    return result;
  }

  template <class F, class Real>
  static OUTLIVE_MATH Pair<Real> finish(const Pair<Real>& sums, const Place&, bool /*leader*/) {
    return sums;
  }

  template <class F>
  OUTLIVE_MATH void apply(const Place& place, const Terms<F>& sums) const {
    const auto outputs = F::load(y, place.at);
    auto values = F::load(dy, place.at);
    for (int i = 0; i < F::width; ++i) {
      values[i] = logarithm ? values[i] - exp(outputs[i]) * sums[i].first
                            : outputs[i] * (values[i] - sums[i].first);
    }
    F::store(dx, place.at, values);
  }
};

}  // namespace outlive::math::dnn
