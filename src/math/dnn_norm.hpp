#pragma once

// All five norms. They differ in their sets, and in which elements share a channel.

#include "math/dnn.hpp"

namespace outlive::math::dnn {

// Sums about a centre that lies among the elements, so that a large mean cancels nothing.
template <class Real>
struct Moments {
  Real count = 0;
  Real centre = 0;
  Real deviations = 0;
  Real squares = 0;
  Real gradients = 0;
  Real products = 0;  // Of gradients and deviations.

  OUTLIVE_MATH void move_to(Real to) {
    const Real shift = centre - to;
    squares = multiply_add(shift, multiply_add(count, shift, 2 * deviations), squares);
    deviations = multiply_add(count, shift, deviations);
    products = multiply_add(shift, gradients, products);
    centre = to;
  }
};

struct Norm {
  const void* x = nullptr;
  Parameter weight{};
  Signed channels_per_group = 1;
  Signed plane = 1;  // How many adjacent columns share a channel.
  double epsilon = 0;
  bool centred = true;
  bool frozen = false;  // The running statistics take the place of the set's own.
  Parameter running_mean{};
  Parameter running_variance{};

  template <class Real>
  using State = Moments<Real>;

  // A term is an element and its gradient.
  template <class Real>
  OUTLIVE_MATH void add(Moments<Real>& state, const Pair<Real>& term) const {
    if (centred && state.count == 0) state.centre = term.first;
    const Real deviation = term.first - state.centre;
    state.count += 1;
    state.deviations += deviation;
    state.squares = multiply_add(deviation, deviation, state.squares);
    state.gradients += term.second;
    state.products = multiply_add(term.second, deviation, state.products);
  }

  template <class Real>
  OUTLIVE_MATH void merge(Moments<Real>& state, Moments<Real> other) const {
    if (other.count == 0) return;
    if (state.count == 0) state.centre = other.centre;
    if (centred) {
      const Real apart = other.count * (other.centre - state.centre);
      state.move_to(state.centre +
                    (state.deviations + other.deviations + apart) / (state.count + other.count));
      other.move_to(state.centre);
    }
    state.count += other.count;
    state.deviations += other.deviations;
    state.squares += other.squares;
    state.gradients += other.gradients;
    state.products += other.products;
  }

  // Moves the state to the mean, and returns the variance.
  template <class F, class Real>
  OUTLIVE_MATH Real settle(Moments<Real>& state, const Place& place) const {
    if (frozen) {
      state.move_to(F::get(running_mean, place.group));
      return F::get(running_variance, place.group);
    }
    if (centred) state.move_to(state.centre + state.deviations / state.count);
    return state.squares < 0 ? 0 : state.squares / state.count;
  }

  template <class Real>
  OUTLIVE_MATH Real scale_for(Real variance) const {
    return 1 / sqrt(variance + static_cast<Real>(epsilon));
  }

  template <class F>
  OUTLIVE_MATH auto load(const Parameter& parameter, const Place& place, int absent) const {
    Signed channel = place.group * channels_per_group;
    if (channels_per_group > 1) channel += plane == 1 ? place.column : place.column / plane;
    return F::load(parameter, channel, plane > 1, static_cast<typename F::Real>(absent));
  }
};

struct Normalize : Norm {
  static constexpr const char* name = "Normalize";

  void* y = nullptr;
  Parameter bias{};
  double momentum = 0;

  // The mean, and the reciprocal of the standard deviation.
  template <class Real>
  using Summary = Pair<Real>;

  OUTLIVE_MATH bool needs_terms() const { return !frozen; }

  template <class F>
  OUTLIVE_MATH Terms<F> terms(const Place& place) const {
    const auto values = F::load(x, place.at);
    Terms<F> result;
    for (int i = 0; i < F::width; ++i) result[i].first = values[i];
    return result;
  }

  template <class F, class Real>
  OUTLIVE_MATH Pair<Real> finish(Moments<Real> state, const Place& place, bool leader) const {
    const Real variance = settle<F>(state, place);
    if (leader && !frozen && running_mean.data != nullptr) {
      const auto move = [&](const Parameter& running, Real to) {
        const auto share = static_cast<Real>(momentum);
        F::set(running, place.group, (1 - share) * F::get(running, place.group) + share * to);
      };
      move(running_mean, state.centre);
      move(running_variance, variance * (state.count / (state.count - 1)));
    }
    return {state.centre, scale_for(variance)};
  }

  template <class F>
  OUTLIVE_MATH void apply(const Place& place, const Terms<F>& summaries) const {
    auto values = F::load(x, place.at);
    const auto weights = load<F>(weight, place, 1);
    const auto biases = load<F>(bias, place, 0);
    for (int i = 0; i < F::width; ++i) {
      const auto normalized = (values[i] - summaries[i].first) * summaries[i].second;
      values[i] = multiply_add(normalized, weights[i], biases[i]);
    }
    F::store(y, place.at, values);
  }
};

struct NormalizeBackward : Norm {
  static constexpr const char* name = "NormalizeBackward";

  const void* dy = nullptr;
  void* dx = nullptr;

  // Where each set is a channel, its sums also give the gradients of the parameters.
  bool sets_are_channels = false;
  Parameter dweight{};
  Parameter dbias{};

  // Otherwise `SumChannels` needs each set's mean and scale.
  Parameter statistics{};

  // dx = gain (gradient - level - slope (x - mean))
  template <class Real>
  struct Summary {
    Real mean;
    Real gain;
    Real level;
    Real slope;
  };

  template <class F>
  OUTLIVE_MATH Terms<F> terms(const Place& place) const {
    const auto values = F::load(x, place.at);
    const auto gradients = F::load(dy, place.at);
    const auto weights = load<F>(sets_are_channels ? Parameter() : weight, place, 1);
    Terms<F> result;
    for (int i = 0; i < F::width; ++i) result[i] = {values[i], gradients[i] * weights[i]};
    return result;
  }

  template <class F, class Real>
  OUTLIVE_MATH Summary<Real> finish(Moments<Real> state, const Place& place, bool leader) const {
    const Real scale = scale_for(settle<F>(state, place));
    if (leader) {
      F::set(dweight, place.group, state.products * scale);
      F::set(dbias, place.group, state.gradients);
      F::set(statistics, 2 * place.set, state.centre);
      F::set(statistics, 2 * place.set + 1, scale);
    }
    const bool weighted = sets_are_channels && weight.data != nullptr;
    return {state.centre, weighted ? scale * F::get(weight, place.group) : scale,
            centred ? state.gradients / state.count : 0,
            state.products / state.count * scale * scale};
  }

  template <class F, class Real>
  OUTLIVE_MATH void apply(const Place& place, const Pack<Summary<Real>, F::width>& sets) const {
    const Terms<F> pairs = terms<F>(place);
    typename F::Values values;
    for (int i = 0; i < F::width; ++i) {
      const auto& [mean, gain, level, slope] = sets[i];
      const Real through_statistics =
          frozen ? 0 : multiply_add(slope, pairs[i].first - mean, level);
      values[i] = gain * (pairs[i].second - through_statistics);
    }
    F::store(dx, place.at, values);
  }
};

// For each set, which is a channel: the sum of dy and, given x, that of dy times the normalized x.
struct SumChannels : Summing {
  static constexpr const char* name = "SumChannels";
  static constexpr bool only_sums = true;

  const void* dy = nullptr;
  Parameter dbias{};

  const void* x = nullptr;
  Parameter dweight{};
  const void* statistics = nullptr;  // [samples, norm_groups, 2]
  Signed rows_per_sample = 1;
  Signed norm_groups = 1;
  Signed channels_per_group = 1;
  Signed plane = 1;

  template <class F>
  OUTLIVE_MATH Terms<F> terms(const Place& place) const {
    const auto gradients = F::load(dy, place.at);
    Terms<F> result;
    for (int i = 0; i < F::width; ++i) result[i].first = gradients[i];
    if (x == nullptr) return result;
    const auto values = F::load(x, place.at);
    const auto* pair = static_cast<const Pack<typename F::Wide, 2>*>(statistics) +
                       place.row / rows_per_sample * norm_groups + place.group / channels_per_group;
    Signed left = channels_per_group - place.group % channels_per_group;
    auto own = read<Pack<typename F::Wide, 2>>(pair);
    for (int i = 0; i < F::width; ++i) {
      if (plane == 1 && left-- == 0) {
        own = read<Pack<typename F::Wide, 2>>(++pair);
        left = channels_per_group - 1;
      }
      result[i].second = gradients[i] * (values[i] - own[0]) * own[1];
    }
    return result;
  }

  template <class F, class Real>
  OUTLIVE_MATH Pair<Real> finish(const Pair<Real>& sums, const Place& place, bool leader) const {
    if (leader) {
      F::set(dbias, place.set, sums.first);
      F::set(dweight, place.set, sums.second);
    }
    return sums;
  }
};

}  // namespace outlive::math::dnn
