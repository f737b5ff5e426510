#include <gmock/gmock.h>

#include <cmath>
#include <complex>
#include <limits>
#include <random>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/operands.hpp"

namespace outlive::test {
namespace {

using testing::Each;
using testing::ElementsAre;

class Blas : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Blas);

// Random values in a padded, offset buffer, by rows or by columns.
View random_matrices(const Device& device, DType dtype, const Shape& shape, bool by_columns,
                     std::mt19937& random) {
  const std::int64_t leading =
      (by_columns ? shape[1] : shape[2]) + static_cast<std::int64_t>(random() % 3);
  const std::int64_t stride = leading * (by_columns ? shape[2] : shape[1]) + 1;
  std::vector<Complex> values(static_cast<std::size_t>(shape[0] * stride + 1));
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (Complex& value : values) value = {uniform(random), uniform(random)};
  const View buffer = device.alloc(dtype, {values.size()});
  device.submit(Cast{device.upload(values), buffer});
  return buffer.view(shape, {stride, by_columns ? 1 : leading, by_columns ? leading : 1},
                     random() % 2);
}

// The envelope of <outlive/blas.hpp>, against a sum in long double.
void check_product(const Device& device, const blas::Gemm& product) {
  const auto a = values_of(device, product.a);
  const auto b = values_of(device, product.b);
  const auto before = values_of(device, product.c);
  device.submit(product).get();
  const auto after = values_of(device, product.c);

  const std::int64_t m = product.a.shape()[1];
  const std::int64_t k = product.a.shape()[2];
  const std::int64_t n = product.b.shape()[2];
  const double summing = std::min(unit_roundoff(product.a.dtype()), 0x1p-24);
  for (std::int64_t at = 0; at < product.c.size(); ++at) {
    Wide sum = Wide(product.beta.number.to<Complex>()) * Wide(before[at]);
    long double magnitude = std::abs(sum);
    for (std::int64_t i = 0; i < k; ++i) {
      const Wide term = Wide(product.alpha.number.to<Complex>()) * Wide(a[at / n * k + i]) *
                        Wide(b[(at / (m * n) * k + i) * n + at % n]);
      sum += term;
      magnitude += std::abs(term);
    }
    const long double envelope = 2 * static_cast<double>(k + 4) * summing * magnitude +
                                 unit_roundoff(product.c.dtype()) * std::abs(sum) +
                                 (product.c.dtype() == DType::f16 ? 0x1p-25 : 0);
    ASSERT_LE(std::abs(Wide(after[at]) - sum), envelope) << "at " << at;
  }
}

TEST_P(Blas, GemmIsWithinItsEnvelopeForEachDTypeAndLayout) {
  const Device& device = shared();
  std::mt19937 random(3);
  using enum DType;
  for (const auto& [input, output] : {std::pair{f32, f32},
                                      {f64, f64},
                                      {complex64, complex64},
                                      {complex128, complex128},
                                      {f16, f16},
                                      {bf16, bf16},
                                      {f16, f32},
                                      {bf16, f32}}) {
    for (unsigned layout = 0; layout < 16; ++layout) {
      const auto extent = [&] { return std::array{1, 2, 7, 16, 33}[random() % 5]; };
      const int batch = layout < 8 ? 1 : 3;
      const int m = extent();
      const int n = extent();
      const int k = extent();
      SCOPED_TRACE(std::string(to_string(input)) + to_string(Shape{layout, m, n, k}));
      const bool is_complex = input == complex64 || input == complex128;
      check_product(
          device, {.a = random_matrices(device, input, {batch, m, k}, (layout & 1U) != 0, random),
                   .b = random_matrices(device, input, {batch, k, n}, (layout & 2U) != 0, random),
                   .c = random_matrices(device, output, {batch, m, n}, (layout & 4U) != 0, random),
                   .alpha = is_complex ? Scalar(Complex(0.5, -2)) : Scalar(1.5),
                   .beta = random() % 2 == 0 ? 0 : -0.25});
    }
  }
}

// On a GPU, cuBLAS takes over from our own kernel where an extent passes 128.
TEST_P(Blas, GemmIsWithinItsEnvelopeOnBothSidesOfWhatCountsAsSmall) {
  std::mt19937 random(5);
  const auto matrix = [&](int rows, int columns) {
    return random_matrices(shared(), DType::f32, {1, rows, columns}, random() % 2 == 0, random);
  };
  for (const int edge : {127, 128, 129}) {
    for (const auto& [m, n, k] : {std::array{edge, 17, 20}, {17, edge, 20}, {17, 20, edge}}) {
      SCOPED_TRACE(to_string(Shape{m, n, k}));
      check_product(shared(), {matrix(m, k), matrix(k, n), matrix(m, n), 1.5, -0.25});
      check_product(shared(), {matrix(m, k), matrix(k, n), matrix(m, n)});
    }
  }
}

// With aligned operands and a beta of 1, a GPU can add to c where it lies.
TEST_P(Blas, AddingToASixteenBitOutputRoundsOnce) {
  Operands operands(shared(), 4);
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (const std::int64_t n : {16, 32, 48, 128}) {
      const auto square = [&] { return operands.drawn(dtype, {1, n, n}, Layout::dense).view; };
      check_product(shared(), {.a = square().transpose(), .b = square(), .c = square(), .beta = 1});
      check_product(shared(), {.a = square(), .b = square(), .c = square(), .beta = 1});
    }
  }
}

TEST_P(Blas, ALongSumOfHalvesIsKeptInF32) {
  const Device& device = shared();
  std::mt19937 random(4);
  check_product(device, {.a = random_matrices(device, DType::bf16, {1, 8, 512}, false, random),
                         .b = random_matrices(device, DType::bf16, {1, 512, 8}, false, random),
                         .c = device.alloc(DType::bf16, {1, 8, 8})});
}

TEST_P(Blas, OneMatrixMayServeAWholeBatch) {
  const Device& device = shared();
  const View c = device.alloc(DType::f32, {2, 1, 2});
  device.submit(blas::Gemm{.a = device.upload(std::array{1.0F, 0.0F, 1.0F, 1.0F}).view({2, 1, 2}),
                           .b = sealed_weights(device).broadcast({2, 2, 2}),
                           .c = c});
  EXPECT_THAT(device.download<float>(c).get(), ElementsAre(1, 2, 4, 6));
}

TEST_P(Blas, BetaZeroIgnoresWhatTheOutputHeld) {
  const Device& device = shared();
  const Buffer<float> y =
      device.upload(std::array{std::nanf(""), std::numeric_limits<float>::infinity()});
  device.submit(blas::Gemm{.a = device.upload(std::array{1.0F, 0.0F, 0.0F, 1.0F}).view({2, 2}),
                           .b = device.upload(std::array{1.0F, 2.0F}).view({2, 1}),
                           .c = y.view({2, 1})});
  EXPECT_THAT(device.download(y).get(), ElementsAre(1, 2));
}

TEST_P(Blas, AnEmptySumScalesTheOutput) {
  const Device& device = shared();
  for (const DType dtype : {DType::f32, DType::f16, DType::complex128}) {
    const View none = device.alloc(dtype, {0});
    const View c = device.alloc(dtype, {2, 3});
    device.submit(Fill{c, 4});
    device.submit(blas::Gemm{.a = none.view({2, 0}), .b = none.view({0, 3}), .c = c, .beta = 0.5});
    EXPECT_THAT(values_of(device, c), Each(Complex(2)));
    device.submit(blas::Gemm{.a = none.view({2, 0}), .b = none.view({0, 3}), .c = c});
    EXPECT_THAT(values_of(device, c), Each(Complex(0)));
    device.submit(blas::Gemm{.a = none.view({0, 2}), .b = c, .c = none.view({0, 3})}).get();
  }
}

TEST_P(Blas, F32StaysF32UnlessTf32IsAllowed) {
  const Device& device = shared();
  const View a = device.alloc(DType::f32, {256, 256});
  const View identity = device.alloc(DType::f32, {256, 256});
  const View c = device.alloc(DType::f32, {256, 256});
  device.submit(Fill{a, 1024.5});
  device.submit(Fill{identity.view({256}, {257}), 1});
  device.submit(blas::Gemm{.a = a, .b = identity, .c = c});
  EXPECT_THAT(device.download<float>(c).get(), Each(1024.5));
  device.submit(blas::Gemm{.a = a, .b = identity, .c = c, .allow_tf32 = true});
  const bool has_tf32 = device.info().compute_capability.major >= 8;
  EXPECT_THAT(device.download<float>(c).get(),
              Each(testing::FloatNear(1024.5, has_tf32 ? 0.5 : 0)));
  EXPECT_EQ(device.download<float>(c).get()[0] != 1024.5, has_tf32);
}

TEST_P(Blas, MistakesAreRefusedByName) {
  const Device& device = shared();
  const View big = device.alloc(DType::f32, {999, 999});
  const View a = device.alloc(DType::f32, {2, 3});
  const View c = device.alloc(DType::f32, {2, 2});
  EXPECT_REFUSED(device.submit(blas::Gemm{.a = big, .b = big, .c = big}), "output c overlaps a");
  EXPECT_REFUSED(device.submit(blas::Gemm{.a = a, .b = a, .c = c}), "gemm", "a [2, 3]", "b [2, 3]");
  EXPECT_REFUSED(device.submit(blas::Gemm{.a = a.transpose(), .b = a, .c = c}), "c [2, 2]");
  EXPECT_REFUSED(device.submit(blas::Gemm{.a = a.view({6}), .b = a, .c = c}), "axes");
  EXPECT_REFUSED(device.submit(blas::Gemm{.a = a, .b = device.alloc(DType::f64, {3, 2}), .c = c}),
                 "b is f64");
  EXPECT_REFUSED(
      device.submit(blas::Gemm{.a = a, .b = a.transpose(), .c = c, .alpha = Complex(0, 1)}),
      "complex");

  const auto integers = [&] { return device.alloc(DType::i32, {2, 2}); };
  const blas::Gemm of_integers{.a = integers(), .b = integers(), .c = integers()};
  const blas::Gemm strided{.a = a.slice(1, 0, 3, 2), .b = a.slice(1, 0, 2), .c = c};
  const blas::Gemm good{.a = a, .b = a.transpose(), .c = c};
  EXPECT_TRUE(throws([&] { device.submit(of_integers); }, ErrorKind::unsupported, {"i32", "f32"}));
  EXPECT_TRUE(throws([&] { device.submit(strided); }, ErrorKind::unsupported, {"strides [3, 2]"}));
  EXPECT_TRUE(throws([&] { device.submit(good, {.numerics = Numerics::exact}); },
                     ErrorKind::unsupported, {"exact", "envelope"}));

  // Blocks of one matrix that share no element are fine.
  device
      .submit(
          blas::Gemm{.a = big.view({2, 2}, {999, 1}), .b = c, .c = big.view({2, 2}, {999, 1}, 2)})
      .get();
}

TEST_P(Blas, TheManifestSaysWhoServed) {
  const Device device = open({.spares = 0});
  Request request(device, sealed_weights(device), 1);
  device.submit(std::move(request.job)).get();
  const std::vector<ManifestEntry> entries = device.manifest();
  const ManifestEntry& gemm = *std::ranges::find(entries, "gemm", &ManifestEntry::formula);
  EXPECT_EQ(gemm.provider, on_gpu() ? "cuBLAS, outlive" : "OpenBLAS");
  EXPECT_EQ(gemm.status, LibraryStatus::ready);
  EXPECT_EQ(gemm.served, 1);
  EXPECT_EQ(std::ranges::find(entries, "launch", &ManifestEntry::formula)->served, 0);
}

}  // namespace
}  // namespace outlive::test
