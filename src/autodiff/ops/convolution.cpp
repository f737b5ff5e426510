#include "autodiff/ops/all.hpp"

namespace outlive::detail::ops {
namespace {

using Signed = std::int64_t;

// `a(i, l)` and `b(l, j)` give the factors, and `c(i, j)` is where each sum goes.
template <class T>
void multiply(Summing summing, Signed m, Signed k, Signed n, const auto& a, const auto& b,
              const auto& c) {
  std::vector<T> left(m * k);
  std::vector<T> right(k * n);
  std::vector<T> sums(m * n);
  for (Signed i = 0; i < m * k; ++i) left[i] = a(i / k, i % k);
  for (Signed i = 0; i < k * n; ++i) right[i] = b(i / n, i % n);
  multiply_matrices(summing, left.data(), right.data(), sums.data(), m, k, n);
  for (Signed i = 0; i < m * n; ++i) c(i / n, i % n) = sums[i];
}

// One group of the three arrays, in which the one to compute starts as zeros.
template <class T>
struct Group {
  T& image(Signed n, Signed channel, Signed at) const {
    return parts[0][((n * op.groups + group) * channels + channel) * area + at];
  }
  T& weight(Signed output, Signed channel, Signed place) const {
    return parts[1][((group * outputs + output) * channels + channel) * places + place];
  }
  T& result(Signed n, Signed output, Signed window) const {
    return parts[2][((n * op.groups + group) * outputs + output) * windows + window];
  }

  // The image, for a channel and a place as one index, and a member of the batch and a window as
  // another.
  T unfolded(Signed within, Signed across) const {
    const Signed at = covered[across % windows * places + within % places];
    return at < 0 ? 0 : image(across / windows, within / places, at);
  }

  void compute_result() const {
    multiply<T>(
        summing, outputs, channels * places, batch * windows,
        [&](Signed i, Signed l) { return weight(i, l / places, l % places); },
        [&](Signed l, Signed j) { return unfolded(l, j); },
        [&](Signed i, Signed j) -> T& { return result(j / windows, i, j % windows); });
  }

  void compute_weight() const {
    multiply<T>(
        summing, outputs, batch * windows, channels * places,
        [&](Signed i, Signed l) { return result(l / windows, i, l % windows); },
        [&](Signed l, Signed j) { return unfolded(j, l); },
        [&](Signed i, Signed j) -> T& { return weight(i, j / places, j % places); });
  }

  void compute_image() const {
    std::vector<Signed> covering(area * places,
                                 -1);  // The window that has each element at each place.
    for (Signed i = 0; i < std::ssize(covered); ++i) {
      if (covered[i] >= 0) covering[covered[i] * places + i % places] = i / places;
    }
    multiply<T>(
        summing, channels, outputs * places, batch * area,
        [&](Signed i, Signed l) { return weight(l / places, i, l % places); },
        [&](Signed l, Signed j) {
          const Signed window = covering[j % area * places + l % places];
          return window < 0 ? 0 : result(j / area, l / places, window);
        },
        [&](Signed i, Signed j) -> T& { return image(j / area, i, j % area); });
  }

  const Convolution& op;
  Summing summing;
  std::span<std::vector<T>> parts;
  std::span<const Signed> covered;
  Signed group;
  Signed batch;
  Signed channels = op.shapes[1][1].value();
  Signed outputs = op.shapes[1][0].value() / op.groups;
  Signed area = count_of(op.windows.input);
  Signed places = count_of(op.windows.window);
  Signed windows = count_of(op.windows.output);
};

}  // namespace

Tensor Convolution::value(Tensors in, const Type& out, const Sizes& sizes,
                          Numerics numerics) const {
  const std::vector<Signed> covered = windows.covered();
  return in_floats(out.dtype, [&]<class T>(T) {
    std::vector<std::vector<T>> parts{widen<T>(in[0]), widen<T>(in[1])};
    parts.emplace(parts.begin() + computed, count_of(out.shape));
    for (Signed index = 0; index < groups; ++index) {
      const Group<T> group{
          *this, {numerics, out.dtype}, parts, covered, index, evaluate(shapes[image][0], sizes)};
      computed == result   ? group.compute_result()
      : computed == weight ? group.compute_weight()
                           : group.compute_image();
    }
    return narrow(out, std::move(parts[computed]));
  });
}

Value Convolution::derivative(const Pullback& pullback) const {
  std::vector<Value> parts(pullback.inputs.begin(), pullback.inputs.end());
  parts.insert(parts.begin() + computed, pullback.cotangent);
  Convolution other = *this;
  other.computed =
      static_cast<Part>(pullback.which < computed ? pullback.which : pullback.which + 1);
  parts.erase(parts.begin() + other.computed);
  return detail::apply(other, {parts[0], parts[1]});
}

}  // namespace outlive::detail::ops
