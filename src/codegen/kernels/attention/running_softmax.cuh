#pragma once

// The running softmax of the forward pass on tensor cores, for a thread's two rows. In
// `exact_tensor_core` it follows the rule of docs/reference/tensor-cores.md.

#include "codegen/kernels/attention/fragments.cuh"

namespace outlive::generated::attention {

// For each block: find the rows' greatest scores, `raise` each row, `settle`, and `weigh`. The
// middle two can be skipped outside the exact numerics, where `is_steady` holds for all rows of the
// warp.
class Softmax {
 public:
  INLINE explicit Softmax(f32 slope) : slope_(is_exact ? slope : 127 * slope) { restart(); }

  INLINE void restart() {
    greatest[0] = greatest[1] = limit_[0] = limit_[1] = -math::infinity<f32>();
    scaled_[0] = scaled_[1] = 0;
  }

  INLINE bool is_steady(f32 score, int half) const { return score <= limit_[half]; }

  // Takes a row's greatest score in a block, and gives what its sums so far are multiplied by.
  INLINE f32 raise(f32 score, int half) {
    const f32 before = greatest[half];
    if (is_exact || !(score <= before + margin())) greatest[half] = op::maximum(before, score);
    return weight(before, greatest[half]);
  }

  // Scaling a score before subtracting saves an instruction, but is too coarse if it is huge. Such
  // a row is never steady, and is subtracted from here. The whole warp calls it.
  template <int size>
  INLINE void settle(f32 (&scores)[size]) {
    if constexpr (is_exact) return;
    f32 huge[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const f32 scaled = finite(greatest[half]) * slope_;
      const bool is_huge = math::abs(scaled) > 1024;
      huge[half] = is_huge ? greatest[half] : 0;
      scaled_[half] = is_huge ? 0 : scaled;
      limit_[half] = is_huge ? math::not_a_number<f32>() : greatest[half] + margin();
    }
    if (!__any_sync(~0U, huge[0] != 0 || huge[1] != 0)) return;
#pragma unroll
    for (int i = 0; i < size; ++i) scores[i] -= huge[half_of(i)];
  }

  // Turns scores into weights.
  template <int size>
  INLINE void weigh(f32 (&scores)[size]) const {
#pragma unroll
    for (int i = 0; i < size; ++i) {
      scores[i] = is_exact ? weight(scores[i], greatest[half_of(i)])
                           : approximate_exp2(math::fma(scores[i], slope_, -scaled_[half_of(i)]));
    }
  }

  // Of one score, where that of `top` is 1.
  INLINE f32 weight(f32 score, f32 top) const {
    return is_exact ? math::attention_weight(score - top, slope_)
                    : approximate_exp2((score - finite(top)) * slope_);
  }

  // The score whose weight is 1: the row's greatest so far, or outside the exact numerics one that
  // is not far below.
  f32 greatest[2];

 private:
  // Weights of up to 2^8 do no harm, and allowing them spares nearly all scaling of the sums.
  INLINE f32 margin() const { return 8 / slope_; }

  // A row that has seen nothing has the weights 0, and not NaNs.
  static INLINE f32 finite(f32 top) { return top == -math::infinity<f32>() ? 0 : top; }

  f32 slope_;
  f32 limit_[2];
  f32 scaled_[2];
};

// The greatest of this thread's share of a row.
template <int size>
INLINE f32 maximum_of(const f32 (&scores)[size], int half) {
  f32 even = scores[2 * half];
  f32 odd = scores[2 * half + 1];
#pragma unroll
  for (int i = 4 + 2 * half; i < size; i += 4) {
    even = op::maximum(even, scores[i]);
    odd = op::maximum(odd, scores[i + 1]);
  }
  return op::maximum(even, odd);
}

// Joins the sums of a row's next span to those of the spans before it.
struct Merge {
  INLINE Merge(const Softmax& softmax, f32 earlier_greatest, f32 later_greatest)
      : greatest(op::maximum(earlier_greatest, later_greatest)),
        earlier_weight(softmax.weight(earlier_greatest, greatest)),
        later_weight(softmax.weight(later_greatest, greatest)) {}

  INLINE f32 operator()(f32 earlier, f32 later) const {
    return math::fma(earlier, earlier_weight, later * later_weight);
  }

  f32 greatest;
  f32 earlier_weight;
  f32 later_weight;
};

// Turns a row's sums into its result. A row that does not `exist` gets zeros.
template <class T>
class Ending {
 public:
  INLINE Ending(bool exists, f32 greatest, f32 total)
      : is_settled_(!exists || !(greatest < math::infinity<f32>())),
        greatest_(exists ? greatest : -math::infinity<f32>()),
        total_(exists ? total : 0),
        share_(math::attention_share(greatest_, total_)) {}

  // Two neighbouring elements. `suspect` is set if either is a NaN that may stem from a hidden
  // value.
  INLINE u32 word(f32 low, f32 high, bool& suspect) const {
    low = math::fma(low, share_, 0.0F);
    high = math::fma(high, share_, 0.0F);
    const u32 settled = share_ == 0 ? 0 : 0x10001U * canonical(T{0x7fff}).bits;
    suspect |= !is_settled_ & ((low != low) | (high != high));
    return is_settled_ ? settled : mma::rounded_pair<T>(low, high);
  }

  INLINE void store_statistics(f32* to) const {
    to[0] = canonical(greatest_ + 0.0F);
    to[1] = math::attention_offset(total_);
  }

 private:
  bool is_settled_;  // The row is all zeros or all NaNs, whatever its sums are.
  f32 greatest_;
  f32 total_;
  f32 share_;
};

}  // namespace outlive::generated::attention
