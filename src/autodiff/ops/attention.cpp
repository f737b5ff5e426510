// The definition of attention in `exact_tensor_core`. docs/reference/tensor-cores.md has it in
// words.

#include "autodiff/ops/attention.hpp"

#include "math/attention.hpp"
#include "math/tensor_core.hpp"

namespace outlive::detail::ops {
namespace {

using Signed = std::int64_t;
using Floats = std::vector<float>;

constexpr float unseen = -std::numeric_limits<float>::infinity();

// The weight of a term in a sum, or nothing if the term is hidden.
using Weights = std::vector<std::optional<float>>;

// A softmax of some keys: their greatest score, and the weighted sum of each column of the values.
// The last column is all ones.
struct Softmax {
  float greatest = unseen;
  Floats sums;
};

// A row is a query of one head of one sequence, and likewise a key. Both count in row-major order.
class ByRule {
 public:
  ByRule(const Attention& how, Tensors in) : how_(how), in_(in) {
    if (!how.has(AttentionOperand::mask)) return;
    const Tensor& mask = in[how.input(AttentionOperand::mask)];
    biases_ = mask.cast(DType::f32).to<float>();
    for (float& bias : biases_) {
      bias = mask.dtype() != DType::boolean
                 ? math::unscaled_bias(bias, static_cast<float>(1 / how.scale))
             : bias != 0 ? 0
                         : unseen;
    }
  }

  Tensor result() const {
    Floats all;
    for (Signed row = 0; row < rows_; ++row)
      std::ranges::copy(result_of(softmax(row)), std::back_inserter(all));
    return narrow<float>({dtype_, in_[0].shape()}, std::move(all));
  }

  // Each sum is one chain. That of a key runs over the heads of its group, and then their queries.
  Tensor gradient(std::size_t operand) const {
    const Floats cotangent = widen<float>(in_.back());
    const Signed width = operand == 2 ? value_features_ : features_;
    Floats all(in_[1 + operand].size());
    for (Signed head = 0; head < rows_ / queries_; ++head) {
      std::vector<Weights> by_key(keys_);
      for (Signed row = head * queries_; row < (head + 1) * queries_; ++row) {
        const Weights weights =
            gradient_weights(row, &cotangent[row * value_features_], operand != 2);
        if (operand == 0) add_terms(&all[row * width], width, weights, &k_[first_key(row) * width]);
        for (Signed key = 0; key < keys_; ++key) by_key[key].push_back(weights[key]);
      }
      for (Signed key = 0; key < keys_ && operand != 0; ++key) {
        add_terms(&all[(head / group_ * keys_ + key) * width], width, by_key[key],
                  &(operand == 1 ? q_ : cotangent)[head * queries_ * width]);
      }
    }
    for (float& each : all)
      each = math::fma(each, operand == 2 ? 1 : static_cast<float>(how_.scale), 0.0F);
    return narrow<float>({dtype_, in_[1 + operand].shape()}, std::move(all));
  }

 private:
  Signed from_last(std::size_t input, std::size_t axis) const {
    return in_[input].shape()[in_[input].shape().size() - axis];
  }
  Signed first_key(Signed row) const { return row / queries_ / group_ * keys_; }
  float weight(float difference, float offset = 1) const {
    return math::attention_weight(difference, math::attention_slope(how_.scale), offset);
  }

  float rounded(float x) const {
    std::array<std::byte, 16> bits{};  // Room for any dtype.
    math::store(type_, bits.data(), math::load(math::Type::f32, &x));
    math::store(math::Type::f32, &x, math::load(type_, bits.data()));
    return x;
  }

  float dot(const float* a, const float* b, Signed count) const {
    return math::add_tensor_chain(
        0, static_cast<int>(count), math::least_exponent(type_), [&](int i) { return a[i]; },
        [&](int i) { return b[i]; });
  }

  // Goes on with the chain of each of `width` sums. Term i has a row of that width in `rows`.
  void add_terms(float* sums, Signed width, const Weights& weights, const float* rows) const {
    for (Signed column = 0; column < width; ++column) {
      sums[column] = math::add_tensor_chain(
          sums[column], static_cast<int>(weights.size()), math::least_exponent(type_),
          [&](int i) { return weights[i].value_or(0); },
          [&](int i) { return weights[i] ? rows[i * width + column] : 0; });
    }
  }

  // Unscaled, and nothing if the key is hidden.
  std::optional<float> score(Signed row, Signed key) const {
    if (how_.causal && key > row % queries_) return std::nullopt;
    const float bias = biases_.empty() ? 0 : biases_[place_in_mask(row * keys_ + key)];
    if (bias == unseen) return std::nullopt;
    return dot(&q_[row * features_], &k_[(first_key(row) + key) * features_], features_) + bias;
  }

  // The mask has the axes of the scores, but may have an extent of 1 along any of them.
  Signed place_in_mask(Signed pair) const {
    Signed place = 0;
    Signed stride = 1;
    for (std::size_t axis = 1; axis <= in_[1].shape().size(); ++axis) {
      const Signed extent = axis == 1 ? keys_ : from_last(1, axis);
      const Signed own = from_last(how_.input(AttentionOperand::mask), axis);
      place += pair % extent % own * stride;
      stride *= own;
      pair /= extent;
    }
    return place;
  }

  void add_block(Softmax& softmax, Signed row, Signed first) const {
    const float before = softmax.greatest;
    Weights weights;
    for (Signed key = first; key < std::min(keys_, first + math::attention_block); ++key) {
      weights.push_back(score(row, key));
      softmax.greatest = math::op::maximum(softmax.greatest, weights.back().value_or(unseen));
    }
    for (std::optional<float>& each : weights) {
      if (each) each = rounded(weight(*each - softmax.greatest));
    }
    for (float& sum : softmax.sums) sum *= weight(before - softmax.greatest);
    add_terms(softmax.sums.data(), value_features_, weights,
              &v_[(first_key(row) + first) * value_features_]);
    add_terms(&softmax.sums.back(), 1, weights, Floats(weights.size(), 1).data());
  }

  Softmax softmax(Signed row) const {
    Softmax all{.sums = Floats(value_features_ + 1)};
    for (Signed first = 0; first < keys_; first += math::attention_span) {
      Softmax span{.sums = Floats(value_features_ + 1)};
      for (Signed key = first; key < std::min(keys_, first + math::attention_span);
           key += math::attention_block)
        add_block(span, row, key);
      const float greatest = math::op::maximum(all.greatest, span.greatest);
      for (std::size_t i = 0; i < all.sums.size(); ++i) {
        all.sums[i] = math::fma(all.sums[i], weight(all.greatest - greatest),
                                span.sums[i] * weight(span.greatest - greatest));
      }
      all.greatest = greatest;
    }
    return all;
  }

  Floats result_of(const Softmax& softmax) const {
    const float share = math::attention_share(softmax.greatest, softmax.sums.back());
    Floats result(value_features_);
    for (Signed i = 0; i < value_features_; ++i)
      result[i] = rounded(math::fma(softmax.sums[i], share, 0.0F));
    return result;
  }

  // A row's weights, or else the gradient of its scaled scores.
  Weights gradient_weights(Signed row, const float* cotangent, bool of_scores) const {
    const Softmax whole = softmax(row);
    Floats terms = result_of(whole);
    for (Signed i = 0; i < value_features_; ++i) terms[i] *= cotangent[i];
    const float delta = pairwise(std::span(terms), std::plus());
    Weights weights(keys_);
    for (Signed key = 0; key < keys_; ++key) {
      const std::optional<float> own = score(row, key);
      if (!own) continue;
      float each = math::normalised_weight(*own, whole.greatest, math::attention_slope(how_.scale),
                                           math::attention_offset(whole.sums.back()));
      if (of_scores)
        each *=
            dot(cotangent, &v_[(first_key(row) + key) * value_features_], value_features_) - delta;
      weights[key] = rounded(each);
    }
    return weights;
  }

  const Attention& how_;
  Tensors in_;
  DType dtype_ = in_[1].dtype();
  math::Type type_ = static_cast<math::Type>(dtype_);
  Floats q_ = widen<float>(in_[1]);
  Floats k_ = widen<float>(in_[2]);
  Floats v_ = widen<float>(in_[3]);
  Signed features_ = from_last(1, 1);
  Signed value_features_ = from_last(3, 1);
  Signed queries_ = from_last(1, 2);
  Signed keys_ = from_last(2, 2);
  Signed group_ = from_last(1, 3) / from_last(2, 3);
  Signed rows_ = in_[1].size() / features_;
  Floats biases_;
};

}  // namespace

Tensor Attention::result_by_rule(Tensors in) const { return ByRule(*this, in).result(); }

Tensor Attention::gradient_by_rule(Tensors in, std::size_t operand) const {
  return ByRule(*this, in).gradient(operand);
}

}  // namespace outlive::detail::ops
