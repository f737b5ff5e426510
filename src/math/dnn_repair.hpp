#pragma once

// The pass that undoes the effect of attention's hidden keys.

#include "math/dnn_mask.hpp"
#include "math/dnn_softmax.hpp"

namespace outlive::math::dnn {

// An array of [batch, heads, positions, features], whose features are adjacent.
struct Heads {
  void* data = nullptr;
  Signed heads = 1;
  Signed features = 0;
  Signed strides[3] = {};

  template <class F>
  OUTLIVE_MATH auto* row(Signed head, Signed position) const {
    return static_cast<typename F::Stored*>(data) + head / heads * strides[0] +
           head % heads * strides[1] + position * strides[2];
  }
};

// A query and a key, in a head of q.
struct Coordinates {
  Signed head;
  Signed query;
  Signed key;
};

// A matrix product gives a hidden key the weight 0, which turns an infinity or a NaN there into a
// NaN in the result. This pass follows the products, and computes each NaN of their results again
// from only the pairs of a query and a key that see each other. Without a NaN it only reads.
struct Repair {
  static constexpr const char* name = "Repair";

  Sight sight{};
  Heads q{};
  Heads k{};
  Heads v{};
  Heads y{};
  Parameter logsumexp{};
  double scale = 1;

  // These are null in the forward pass.
  Heads dy{};
  Heads dq{};
  Heads dk{};
  Heads dv{};

  // The tasks that share the rows of one head of k.
  Signed team = 1;

  // Whether the last query sees every key, and every query sees the first key. Whatever could spoil
  // a head then shows in their two rows, so the others need not be read.
  bool has_witnesses = false;

  // It takes one task at a time, so it is launched with a granule of 1.
  template <class F>
  OUTLIVE_MATH void step(Signed task) const {
    if constexpr (F::width == 1) {
      const Signed key_head = task / team;
      if (has_witnesses && witnesses_are_finite<F>(key_head)) return;
      const Signed rows = group() * sight.queries;
      for (Signed row = task % team; row < rows + (backward() ? sight.keys : 0); row += team) {
        if (row >= rows) {
          repair_key_gradients<F>(key_head, row - rows);
        } else if (const Signed head = key_head * group() + row / sight.queries; backward()) {
          repair_query_gradient<F>(head, row % sight.queries);
        } else {
          repair_result<F>(head, row % sight.queries);
        }
      }
    }
  }

  OUTLIVE_MATH Signed group() const { return q.heads / k.heads; }
  OUTLIVE_MATH bool backward() const { return dy.data != nullptr; }

  // Other tasks may be reading the witnesses, so these keep their contents.
  OUTLIVE_MATH Signed witness_query() const { return has_witnesses ? sight.queries - 1 : -1; }
  OUTLIVE_MATH Signed witness_key() const { return has_witnesses ? 0 : -1; }

  template <class F>
  static OUTLIVE_MATH auto element(const void* row, Signed feature) {
    return F::load(row, feature)[0];
  }

  template <class F>
  static OUTLIVE_MATH bool is_finite(const void* row, Signed features) {
    using Real = typename F::Real;
    using Packed =
        Form<typename F::Stored, typename F::Wide, Real, pack_bytes / sizeof(typename F::Stored)>;
    const bool aligned = bit_cast<Bits>(row) % pack_bytes == 0;
    Real zeros = 0;
    Signed at = 0;
    for (; aligned && at + Packed::width <= features; at += Packed::width) {
      const auto values = Packed::load(row, at);
      for (int i = 0; i < Packed::width; ++i) zeros = multiply_add(Real{0}, values[i], zeros);
    }
    for (; at < features; ++at) zeros = multiply_add(Real{0}, element<F>(row, at), zeros);
    return zeros == 0;
  }

  template <class F>
  static OUTLIVE_MATH auto dot(const void* a, const void* b, Signed features) {
    typename F::Real sum = 0;
    for (Signed i = 0; i < features; ++i)
      sum = multiply_add(element<F>(a, i), element<F>(b, i), sum);
    return sum;
  }

  template <class F>
  OUTLIVE_MATH bool witnesses_are_finite(Signed key_head) const {
    const Heads& last = backward() ? dq : y;
    return is_finite<F>(last.row<F>(key_head * group(), witness_query()), last.features) &&
           (!backward() || is_finite<F>(dk.row<F>(key_head, witness_key()), dk.features));
  }

  // The heads of q, queries and keys from `first` up to, but not including, `last`.
  struct Pairs {
    Coordinates first;
    Coordinates last;
  };

  OUTLIVE_MATH Pairs keys_of(Signed head, Signed query) const {
    const Signed end = query + sight.after + 1;
    return {{head, query, query > sight.before ? query - sight.before : 0},
            {head + 1, query + 1, end < sight.keys ? end : sight.keys}};
  }

  OUTLIVE_MATH Pairs queries_of(Signed key_head, Signed key) const {
    const Signed end = key + sight.before + 1;
    return {{key_head * group(), key > sight.after ? key - sight.after : 0, key},
            {(key_head + 1) * group(), end < sight.queries ? end : sight.queries, key + 1}};
  }

  // Calls `visit(at, score)` for each of the pairs that is not hidden, until it gives false.
  template <class F, class Visit>
  OUTLIVE_MATH void for_each_seen(const Pairs& pairs, const Visit& visit) const {
    for (Coordinates at = pairs.first; at.head < pairs.last.head; ++at.head) {
      for (at.query = pairs.first.query; at.query < pairs.last.query; ++at.query) {
        for (at.key = pairs.first.key; at.key < pairs.last.key; ++at.key) {
          const auto bias = sight.biases<F>(at.head, at.query, at.key)[0];
          if (bias == -F::infinity()) continue;
          const auto product = dot<F>(of_query<F>(q, at), of_key<F>(k, at), q.features);
          if (!visit(at, static_cast<typename F::Real>(scale) * product + bias)) return;
        }
      }
    }
  }

  template <class F>
  static OUTLIVE_MATH const void* of_query(const Heads& array, const Coordinates& at) {
    return array.row<F>(at.head, at.query);
  }

  template <class F>
  OUTLIVE_MATH const void* of_key(const Heads& array, const Coordinates& at) const {
    return array.row<F>(at.head / group(), at.key);
  }

  template <class Real>
  struct Term {
    Real factor;
    const void* row;
  };

  // Replaces each NaN of a row by the sum of `term_of(at, score)` over the pairs that are seen.
  template <class F, class TermOf>
  OUTLIVE_MATH void sum_again(void* row, Signed features, const Pairs& pairs,
                              const TermOf& term_of) const {
    using Real = typename F::Real;
    constexpr int width = 16;  // So many sums stay in a GPU thread's registers.
    for (Signed first = 0; first < features; first += width) {
      const Signed count = features - first < width ? features - first : width;
      if (is_finite<F>(static_cast<typename F::Stored*>(row) + first, count)) continue;
      Real sums[width] = {};
      // It stops once all sums are NaN, so a step of training that has diverged is not slow.
      for_each_seen<F>(pairs, [&](const Coordinates& at, Real score) {
        const Term<Real> term = term_of(at, score);
        bool any_number = false;
        for (int i = 0; i < width; ++i) {
          if (i >= count) continue;
          sums[i] = multiply_add(term.factor, element<F>(term.row, first + i), sums[i]);
          any_number |= !isnan(sums[i]);
        }
        return any_number;
      });
      for (int i = 0; i < width; ++i) {
        if (i < count && isnan(element<F>(row, first + i))) F::store(row, first + i, {{sums[i]}});
      }
    }
  }

  template <class F>
  OUTLIVE_MATH void repair_result(Signed head, Signed query) const {
    using Real = typename F::Real;
    if (query == witness_query() || is_finite<F>(y.row<F>(head, query), y.features)) return;
    Softmax::State<Real> state;
    for_each_seen<F>(keys_of(head, query), [&](const Coordinates& /*at*/, Real score) {
      Softmax::add(state, {score});
      return !isnan(state.sum);
    });
    const Pair<Real> softmax = Softmax{.may_be_masked = true, .logsumexp = logsumexp}.finish<F>(
        state, {.set = head * sight.queries + query}, /*leader=*/true);
    sum_again<F>(y.row<F>(head, query), y.features, keys_of(head, query),
                 [&](const Coordinates& at, Real score) {
                   return Term<Real>{exp(score - softmax.first) * softmax.second, of_key<F>(v, at)};
                 });
  }

  // The logsumexp comes from scores that were rounded otherwise, so it may be less than this one.
  template <class F, class Real>
  OUTLIVE_MATH Real weight(const Coordinates& at, Real score) const {
    if (score == -F::infinity()) return 0;
    const Real below = score - F::get(logsumexp, at.head * sight.queries + at.query);
    return below > 0 ? 1 : exp(below);
  }

  // The gradient of the product of a query and a key.
  template <class F, class Real>
  OUTLIVE_MATH Real slope(const Coordinates& at, Real score) const {
    return static_cast<Real>(scale) * weight<F>(at, score) *
           (dot<F>(of_query<F>(dy, at), of_key<F>(v, at), v.features) -
            dot<F>(of_query<F>(dy, at), of_query<F>(y, at), v.features));
  }

  template <class F>
  OUTLIVE_MATH void repair_query_gradient(Signed head, Signed query) const {
    using Real = typename F::Real;
    if (query == witness_query()) return;
    sum_again<F>(dq.row<F>(head, query), dq.features, keys_of(head, query),
                 [&](const Coordinates& at, Real score) {
                   return Term<Real>{slope<F>(at, score), of_key<F>(k, at)};
                 });
  }

  template <class F>
  OUTLIVE_MATH void repair_key_gradients(Signed key_head, Signed key) const {
    using Real = typename F::Real;
    if (key == witness_key()) return;
    const Pairs pairs = queries_of(key_head, key);
    sum_again<F>(dk.row<F>(key_head, key), dk.features, pairs,
                 [&](const Coordinates& at, Real score) {
                   return Term<Real>{slope<F>(at, score), of_query<F>(q, at)};
                 });
    sum_again<F>(dv.row<F>(key_head, key), dv.features, pairs,
                 [&](const Coordinates& at, Real score) {
                   return Term<Real>{weight<F>(at, score), of_query<F>(dy, at)};
                 });
  }
};

}  // namespace outlive::math::dnn
