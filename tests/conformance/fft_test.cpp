#include <gmock/gmock.h>

#include <cmath>
#include <numbers>
#include <random>

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;
using Complex = std::complex<double>;
using Wide = std::complex<long double>;

class Fft : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Fft);

struct Case {
  Shape signal;
  int axes = 1;
  DType dtype = DType::f32;  // Of the signal.
  bool inverse = false;
  fft::Norm norm = fft::Norm::backward;

  bool real() const { return dtype == DType::f32 || dtype == DType::f64; }
  bool single() const { return dtype == DType::f32 || dtype == DType::complex64; }
  DType spectrum_dtype() const { return single() ? DType::complex64 : DType::complex128; }
  Shape spectrum() const {
    Shape shape = signal;
    if (real()) shape[shape.size() - 1] = shape[shape.size() - 1] / 2 + 1;
    return shape;
  }
  std::int64_t length(int from_last) const {
    return from_last < axes ? signal[signal.size() - 1 - from_last] : 1;
  }
  std::int64_t bins() const { return real() ? length(0) / 2 + 1 : length(0); }
  double scale() const {
    const auto count = static_cast<double>(length(0) * length(1) * length(2));
    return std::array{inverse ? 1 / count : 1, 1 / std::sqrt(count),
                      inverse ? 1 : 1 / count}[static_cast<int>(norm)];
  }
};

// One output, by the defining sum in long double. Back to a real signal, each bin but the first and
// an even length's last also stands for its conjugate.
Wide defining_sum(const Case& each, const std::vector<Complex>& input, std::int64_t at) {
  const std::array<std::int64_t, 3> n{each.length(0), each.length(1), each.length(2)};
  const std::int64_t in_last = each.inverse ? each.bins() : n[0];
  const std::int64_t out_last = each.inverse ? n[0] : each.bins();
  const std::array k{at % out_last, at / out_last % n[1], at / out_last / n[1] % n[2]};
  const std::int64_t count = in_last * n[1] * n[2];
  const Complex* values = &input[at / (out_last * n[1] * n[2]) * count];
  Wide sum = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::array j{i % in_last, i / in_last % n[1], i / in_last / n[1]};
    long double turns = 0;
    for (std::size_t axis = 0; axis < 3; ++axis)
      turns += static_cast<long double>(j[axis] * k[axis] % n[axis]) / n[axis];
    const bool twice = each.inverse && each.real() && j[0] != 0 && 2 * j[0] != n[0];
    sum += Wide(values[i]) *
           std::polar(twice ? 2.0L : 1.0L,
                      (each.inverse ? 2 : -2) * std::numbers::pi_v<long double> * turns);
  }
  sum *= each.scale();
  return each.inverse && each.real() ? sum.real() : sum;
}

enum class Arrangement : std::uint8_t { dense, shifted, reversed_axes };

View lay_out(const View& buffer, const Shape& shape, Arrangement layout) {
  if (layout != Arrangement::reversed_axes) {
    return buffer.slice(0, layout == Arrangement::shifted ? 1 : 0, buffer.size()).view(shape);
  }
  Shape reversed;
  Shape order;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    reversed.push_back(shape[axis]);
    order.push_back(static_cast<std::int64_t>(axis));
  }
  return buffer.view(reversed).permute(order);
}

// The input is random, so a half spectrum is not that of any real signal; and it is sealed, so a
// library that wrote to it would fault. Up to `samples` outputs are held to the documented
// envelope.
void check_case(const Device& device, const Case& each, Arrangement from_layout,
                Arrangement to_layout, int samples, std::mt19937& random) {
  SCOPED_TRACE(to_string(each.signal) + " over " + std::to_string(each.axes) + " of " +
               std::string(to_string(each.dtype)) + (each.inverse ? ", inverse" : ", forward"));
  const auto room = [&](bool spectral) {
    std::int64_t count = 1;
    for (const std::int64_t extent : spectral ? each.spectrum() : each.signal) count *= extent;
    return device.alloc(spectral ? each.spectrum_dtype() : each.dtype, {count + 1});
  };
  const View unsealed = room(each.inverse);
  std::vector<Complex> drawn(static_cast<std::size_t>(unsealed.size()));
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (Complex& value : drawn) value = {uniform(random), uniform(random)};
  device.submit(Cast{device.upload(drawn), unsealed});
  const View from =
      lay_out(device.seal(unsealed), each.inverse ? each.spectrum() : each.signal, from_layout);
  const View target = room(!each.inverse);
  const View to = lay_out(target, each.inverse ? each.signal : each.spectrum(), to_layout);
  device.submit(Fill{target, 77});
  (each.inverse ? device.submit(fft::Inverse{from, to, each.axes, each.norm})
                : device.submit(fft::Forward{from, to, each.axes, each.norm}))
      .get();

  const std::vector<Complex> input = values_of(device, from);
  const std::vector<Complex> output = values_of(device, to);
  const std::int64_t spare = to_layout == Arrangement::shifted ? 0 : to.size();
  EXPECT_THAT(values_of(device, target.slice(0, spare, spare + 1)), ElementsAre(Complex(77)));
  // No input is larger than the square root of 2.
  const auto count = static_cast<double>(each.length(0) * each.length(1) * each.length(2));
  const double envelope = 8 * (each.single() ? 0x1p-24 : 0x1p-53) * (1 + std::log2(count)) *
                          each.scale() * std::sqrt(2 * count);
  for (std::int64_t i = 0; i < std::min<std::int64_t>(samples, to.size()); ++i) {
    const std::int64_t at = to.size() <= samples || i == 0
                                ? to.size() - 1 - i
                                : static_cast<std::int64_t>(random()) % to.size();
    ASSERT_LE(std::abs(Wide(output[at]) - defining_sum(each, input, at)), envelope) << "at " << at;
  }
}

constexpr std::array dtypes{DType::f32, DType::f64, DType::complex64, DType::complex128};

TEST_P(Fft, EachKindMatchesTheDefiningSumInEachLayout) {
  std::mt19937 random(1);
  for (const auto& [shape, axes] : std::vector<std::pair<Shape, int>>{{{1}, 1},
                                                                      {{2}, 1},
                                                                      {{3, 7}, 1},
                                                                      {{2, 3, 16}, 1},
                                                                      {{2, 34}, 1},
                                                                      {{131}, 1},
                                                                      {{4, 6}, 2},
                                                                      {{2, 5, 3}, 2},
                                                                      {{3, 1}, 2},
                                                                      {{2, 1, 4}, 2},
                                                                      {{1, 1}, 2},
                                                                      {{2, 3, 4, 6}, 3},
                                                                      {{4, 1, 5}, 3},
                                                                      {{3, 2, 1}, 3}}) {
    for (const DType dtype : dtypes) {
      for (const bool inverse : {false, true}) {
        const Case each{shape, axes, dtype, inverse, static_cast<fft::Norm>(random() % 3)};
        check_case(shared(), each, static_cast<Arrangement>(random() % 3),
                   static_cast<Arrangement>(random() % 3), 150, random);
      }
    }
  }
}

// Libraries change algorithm with the size. A quadratic one would not finish the prime length.
TEST_P(Fft, LargeAndAwkwardSizesMatchToo) {
  std::mt19937 random(2);
  for (const auto& [shape, axes] : std::vector<std::pair<Shape, int>>{{{3, 8192}, 1},
                                                                      {{1 << 18}, 1},
                                                                      {{200'003}, 1},
                                                                      {{2, 2 * 5999}, 1},
                                                                      {{256, 254}, 2},
                                                                      {{32, 37, 64}, 3}}) {
    for (const DType dtype : dtypes) {
      for (const bool inverse : {false, true}) {
        check_case(shared(), {shape, axes, dtype, inverse}, Arrangement::dense, Arrangement::dense,
                   3, random);
      }
    }
  }
}

TEST_P(Fft, AnInverseRealTransformLeavesItsSpectrumAlone) {
  const Device& device = shared();
  const std::vector<std::complex<float>> spectrum{10, -2, -4, 0};
  const Buffer<std::complex<float>> from = device.upload(spectrum);
  for (int round = 0; round < 2; ++round) {
    const View to = device.alloc(DType::f32, {2, 2});
    device.submit(fft::Inverse{.from = from.view({2, 2}), .to = to, .last_axes = 2});
    EXPECT_THAT(device.download<float>(to).get(), ElementsAre(1, 2, 3, 4));
  }
  EXPECT_EQ(device.download(from).get(), spectrum);
}

TEST_P(Fft, TwoStreamsMayRunOneLengthAtOnce) {
  const Device& device = shared();
  constexpr int length = 5999;
  const auto line = [&] { return device.alloc(DType::complex64, {length}); };
  const std::array from{line(), line()};
  device.submit(Fill{from[0].view({1}), 1});
  device.submit(Fill{from[1], 1});
  std::vector<View> results;
  while (results.size() < 40) results.push_back(line());
  for (const Priority priority : {Priority::normal, Priority::high}) {
    const auto which = static_cast<std::size_t>(priority);
    Job job;
    job.add(delay(device));
    for (std::size_t i = which; i < results.size(); i += 2)
      job.add(fft::Forward{from[which], results[i]});
    device.submit(std::move(job), {.priority = priority});
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::vector<Complex> values = values_of(device, results[i]);
    for (std::size_t k = 0; k < values.size(); ++k) {
      const double expected = i % 2 == 0 ? 1 : (k == 0 ? length : 0);
      ASSERT_LT(std::abs(values[k] - expected), i % 2 == 0 ? 1e-5 : 1e-2) << i << ", bin " << k;
    }
  }
}

TEST_P(Fft, ItServesAgainAfterAFault) {
  const Device device = open({.spares = 1});
  for (int round = 0; round < 2; ++round) {
    const Buffer<float> signal = device.alloc<float>(4);
    const View spectrum = device.alloc(DType::complex64, {3});
    Job job;
    job.upload(signal, std::array{1.0F, 2.0F, 3.0F, 4.0F});
    job.add(fft::Forward{signal, spectrum});
    job.add(fft::Inverse{.from = spectrum, .to = signal, .norm = fft::Norm::forward});
    const auto answer = job.download(signal);
    device.submit(std::move(job));
    EXPECT_THAT(answer.get(), ElementsAre(4, 8, 12, 16));
    if (round > 0) break;
    await_spares(device, 1);
    EXPECT_TRUE(fails(device.submit(null_store(device)), ErrorKind::fault));
  }
}

TEST_P(Fft, MistakesAreRefusedByName) {
  const Device& device = shared();
  const View real = device.alloc(DType::f32, {2, 6});
  const View complex = device.alloc(DType::complex64, {2, 6});
  EXPECT_REFUSED(device.submit(fft::Forward{real, complex}), "fft: from is [2, 6] of f32",
                 "to must be [2, 4] of complex64");
  EXPECT_REFUSED(device.submit(fft::Inverse{complex, real}), "ifft", "from must be [2, 4]");
  EXPECT_REFUSED(device.submit(fft::Forward{complex, real}), "not [2, 6] of f32");
  EXPECT_REFUSED(device.submit(fft::Forward{real, device.alloc(DType::complex128, {2, 4})}),
                 "complex128");
  EXPECT_REFUSED(device.submit(fft::Forward{real, complex, 3}), "not 3 of the shape [2, 6]");
  EXPECT_REFUSED(device.submit(fft::Forward{real, complex, 0}), "1 to 3");
  EXPECT_REFUSED(device.submit(fft::Forward{real.view({2, 0}), complex.view({2, 1})}), "empty");
  EXPECT_REFUSED(device.submit(fft::Forward{complex, complex}), "overlaps");
  const fft::Forward of_halves{device.alloc(DType::f16, {10}), complex.view({6})};
  EXPECT_TRUE(throws([&] { device.submit(of_halves); }, ErrorKind::unsupported, {"f16"}));
  device.submit(fft::Forward{real.view({0, 6}), complex.view({0, 4})}).get();
}

}  // namespace
}  // namespace outlive::test
