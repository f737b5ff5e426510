#pragma once

// The kernel that undoes the effect of attention's hidden keys. Built by the host compiler and by
// NVRTC.
//
// A matrix product gives a hidden key the weight 0, which turns an infinity or a NaN there into a
// NaN in the result. This kernel follows the products, and computes each NaN of their results again
// from only the pairs of a query and a key that see each other. Without a NaN it only reads. It is
// no map or reduction, since how much work it does depends on the data.

#include "math/functions.hpp"
#include "math/multiply_add.hpp"

namespace outlive::detail::neural {

// An array of [batch, heads, positions, features], whose features are adjacent.
struct Heads {
  void* data = nullptr;
  long long heads = 1;
  long long features = 0;
  long long strides[3] = {};
};

// The kernel's argument. Heads are counted through the whole batch.
struct Repair {
  long long queries = 1;
  long long keys = 1;

  // Query i sees the keys from i - before to i + after whose bias is not -inf.
  long long before = 0;
  long long after = 0;
  const void* bias = nullptr;
  long long bias_strides[4] = {};

  Heads q{};
  Heads k{};
  Heads v{};
  Heads y{};
  void* logsumexp = nullptr;  // Of the accumulator's dtype.
  double scale = 1;

  // These are null in the forward pass.
  Heads dy{};
  Heads dq{};
  Heads dk{};
  Heads dv{};

  // So many tasks share the rows of one head of k.
  long long team = 1;
  long long tasks = 0;

  // Whether the last query sees every key, and every query sees the first key. Whatever could spoil
  // a head then shows in their two rows, so the others need not be read.
  bool has_witnesses = false;
};

// Runs the tasks of a Repair whose arrays hold Stored. `Convert::to<T>(x)` converts between that
// and Real, which it computes in.
template <class Stored, class Real, class Convert>
class Repairer {
 public:
  OUTLIVE_MATH explicit Repairer(const Repair& repair) : of_(repair) {}

  OUTLIVE_MATH void run(long long task) const {
    const long long key_head = task / of_.team;
    if (of_.has_witnesses && witnesses_are_finite(key_head)) return;
    const long long rows = group() * of_.queries;
    for (long long at = task % of_.team; at < rows + (backward() ? of_.keys : 0); at += of_.team) {
      if (at >= rows) {
        repair_key_gradients(key_head, at - rows);
      } else if (const long long head = key_head * group() + at / of_.queries; backward()) {
        repair_query_gradient(head, at % of_.queries);
      } else {
        repair_result(head, at % of_.queries);
      }
    }
  }

 private:
  // A query and a key, in a head of q.
  struct Pair {
    long long head;
    long long query;
    long long key;
  };

  // The heads of q, queries and keys from `first` up to, but not including, `last`.
  struct Pairs {
    Pair first;
    Pair last;
  };

  struct Term {
    Real factor;
    const Stored* row;
  };

  // What a GPU thread reads at once.
  struct alignas(16) Pack {
    static constexpr int width = 16 / sizeof(Stored);

    Stored lanes[width];
  };

  static OUTLIVE_MATH Real widen(Stored x) { return Convert::template to<Real>(x); }
  static OUTLIVE_MATH Real hidden() { return -math::infinity<Real>(); }

  static OUTLIVE_MATH Stored* row(const Heads& array, long long head, long long position) {
    return static_cast<Stored*>(array.data) + head / array.heads * array.strides[0] +
           head % array.heads * array.strides[1] + position * array.strides[2];
  }

  static OUTLIVE_MATH bool is_finite(const Stored* values, long long count) {
    const bool aligned = math::bit_cast<math::Bits>(values) % sizeof(Pack) == 0;
    Real zeros = 0;
    long long at = 0;
    for (; aligned && at + Pack::width <= count; at += Pack::width) {
      const auto pack = math::read<Pack>(values + at);
      for (const Stored lane : pack.lanes) zeros = math::multiply_add(Real{0}, widen(lane), zeros);
    }
    for (; at < count; ++at) zeros = math::multiply_add(Real{0}, widen(values[at]), zeros);
    return zeros == 0;
  }

  static OUTLIVE_MATH Real dot(const Stored* a, const Stored* b, long long count) {
    Real sum = 0;
    for (long long i = 0; i < count; ++i) sum = math::multiply_add(widen(a[i]), widen(b[i]), sum);
    return sum;
  }

  OUTLIVE_MATH long long group() const { return of_.q.heads / of_.k.heads; }
  OUTLIVE_MATH bool backward() const { return of_.dy.data != nullptr; }

  static OUTLIVE_MATH const Stored* of_query(const Heads& array, const Pair& at) {
    return row(array, at.head, at.query);
  }
  OUTLIVE_MATH const Stored* of_key(const Heads& array, const Pair& at) const {
    return row(array, at.head / group(), at.key);
  }

  OUTLIVE_MATH Real& logsumexp(long long head, long long query) const {
    return static_cast<Real*>(of_.logsumexp)[head * of_.queries + query];
  }

  OUTLIVE_MATH Real bias_of(const Pair& at) const {
    if (of_.bias == nullptr) return 0;
    const long long* strides = of_.bias_strides;
    return widen(static_cast<const Stored*>(
        of_.bias)[at.head / of_.q.heads * strides[0] + at.head % of_.q.heads * strides[1] +
                  at.query * strides[2] + at.key * strides[3]]);
  }

  // Other tasks may be reading the witnesses, so these keep their contents.
  OUTLIVE_MATH long long witness_query() const { return of_.has_witnesses ? of_.queries - 1 : -1; }
  OUTLIVE_MATH long long witness_key() const { return of_.has_witnesses ? 0 : -1; }

  OUTLIVE_MATH bool witnesses_are_finite(long long key_head) const {
    const Heads& last = backward() ? of_.dq : of_.y;
    return is_finite(row(last, key_head * group(), witness_query()), last.features) &&
           (!backward() || is_finite(row(of_.dk, key_head, witness_key()), of_.dk.features));
  }

  OUTLIVE_MATH Pairs keys_of(long long head, long long query) const {
    const long long end = query + of_.after + 1;
    return {{head, query, query > of_.before ? query - of_.before : 0},
            {head + 1, query + 1, end < of_.keys ? end : of_.keys}};
  }

  OUTLIVE_MATH Pairs queries_of(long long key_head, long long key) const {
    const long long end = key + of_.before + 1;
    return {{key_head * group(), key > of_.after ? key - of_.after : 0, key},
            {(key_head + 1) * group(), end < of_.queries ? end : of_.queries, key + 1}};
  }

  // Calls `visit(at, score)` for each of the pairs that the bias does not hide, until it gives
  // false.
  template <class Visit>
  OUTLIVE_MATH void for_each_seen(const Pairs& pairs, const Visit& visit) const {
    for (Pair at = pairs.first; at.head < pairs.last.head; ++at.head) {
      for (at.query = pairs.first.query; at.query < pairs.last.query; ++at.query) {
        for (at.key = pairs.first.key; at.key < pairs.last.key; ++at.key) {
          const Real bias = bias_of(at);
          if (bias == hidden()) continue;
          const Real product = dot(of_query(of_.q, at), of_key(of_.k, at), of_.q.features);
          if (!visit(at, static_cast<Real>(of_.scale) * product + bias)) return;
        }
      }
    }
  }

  // Replaces each NaN of a row by the sum of `term_of(at, score)` over the pairs that are seen.
  template <class TermOf>
  OUTLIVE_MATH void sum_again(Stored* values, long long features, const Pairs& pairs,
                              const TermOf& term_of) const {
    constexpr int width = 16;  // So many sums stay in a GPU thread's registers.
    for (long long first = 0; first < features; first += width) {
      const long long count = features - first < width ? features - first : width;
      if (is_finite(values + first, count)) continue;
      Real sums[width] = {};
      // It stops once all sums are NaN, so a step of training that has diverged is not slow.
      for_each_seen(pairs, [&](const Pair& at, Real score) {
        const Term term = term_of(at, score);
        bool any_number = false;
        for (int i = 0; i < width; ++i) {
          if (i >= count) continue;
          sums[i] = math::multiply_add(term.factor, widen(term.row[first + i]), sums[i]);
          any_number |= !math::is_nan(sums[i]);
        }
        return any_number;
      });
      for (int i = 0; i < width; ++i) {
        if (i < count && math::is_nan(widen(values[first + i])))
          values[first + i] = Convert::template to<Stored>(sums[i]);
      }
    }
  }

  OUTLIVE_MATH void repair_result(long long head, long long query) const {
    Stored* const y = row(of_.y, head, query);
    if (query == witness_query() || is_finite(y, of_.y.features)) return;
    // The sum is that of exp(score - top). It is NaN after +inf, as in PyTorch.
    Real top = hidden();
    Real sum = 0;
    for_each_seen(keys_of(head, query), [&](const Pair& /*at*/, Real score) {
      if (score > top) {
        sum *= math::exp(top - score);
        top = score;
      }
      if (score != hidden()) sum += math::exp(score - top);
      return !math::is_nan(sum);
    });
    if (of_.logsumexp != nullptr) logsumexp(head, query) = top + math::log(sum);
    sum_again(y, of_.y.features, keys_of(head, query), [&](const Pair& at, Real score) {
      return Term{sum == 0 ? 0 : math::exp(score - top) / sum, of_key(of_.v, at)};
    });
  }

  // The logsumexp comes from scores that were rounded otherwise, so it may be less than this one.
  OUTLIVE_MATH Real weight(const Pair& at, Real score) const {
    if (score == hidden()) return 0;
    const Real below = score - logsumexp(at.head, at.query);
    return below > 0 ? 1 : math::exp(below);
  }

  // The gradient of the product of a query and a key.
  OUTLIVE_MATH Real slope(const Pair& at, Real score) const {
    return static_cast<Real>(of_.scale) * weight(at, score) *
           (dot(of_query(of_.dy, at), of_key(of_.v, at), of_.v.features) -
            dot(of_query(of_.dy, at), of_query(of_.y, at), of_.v.features));
  }

  OUTLIVE_MATH void repair_query_gradient(long long head, long long query) const {
    if (query == witness_query()) return;
    sum_again(
        row(of_.dq, head, query), of_.dq.features, keys_of(head, query),
        [&](const Pair& at, Real score) { return Term{slope(at, score), of_key(of_.k, at)}; });
  }

  OUTLIVE_MATH void repair_key_gradients(long long key_head, long long key) const {
    if (key == witness_key()) return;
    const Pairs pairs = queries_of(key_head, key);
    sum_again(row(of_.dk, key_head, key), of_.dk.features, pairs, [&](const Pair& at, Real score) {
      return Term{slope(at, score), of_query(of_.q, at)};
    });
    sum_again(row(of_.dv, key_head, key), of_.dv.features, pairs, [&](const Pair& at, Real score) {
      return Term{weight(at, score), of_query(of_.dy, at)};
    });
  }

  const Repair& of_;
};

}  // namespace outlive::detail::neural
